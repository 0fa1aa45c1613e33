"""A report's page, as a browser would parse it."""

from html.parser import HTMLParser

_LOADING = {"script", "img", "link", "iframe", "object", "embed", "a", "form"}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.text, self.elements = path.read_text(), "", []
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    @property
    def is_self_contained(self):
        tags = {tag for tag, _ in self.elements}
        return not tags & _LOADING and not any(word in self.source for word in ("url(", "@import"))
