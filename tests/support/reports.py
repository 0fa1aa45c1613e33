"""A report's page, as a browser would parse it."""

from html.parser import HTMLParser

_LOADING = {"script", "img", "link", "iframe", "object", "embed", "a", "form"}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.text, self.tags = path.read_text(), "", set()
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data

    @property
    def is_self_contained(self):
        return not self.tags & _LOADING and not any(word in self.source for word in ("url(", "@import"))
