"""restic makes a key that takes half a second to open, and most tests open theirs a dozen times."""

import base64
import hashlib
import json
import os

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.poly1305 import Poly1305


def replace_the_key(repository, master_key, password):
    """The same key in restic's documented format, but with the least work for scrypt."""
    salt, nonce = os.urandom(64), os.urandom(16)
    derived = hashlib.scrypt(password.encode(), salt=salt, n=2, r=1, p=1, dklen=64)
    secret = Cipher(algorithms.AES(derived[:32]), modes.CTR(nonce)).encryptor().update(master_key.encode())
    pad = Cipher(algorithms.AES(derived[32:48]), modes.ECB()).encryptor().update(nonce)
    data = nonce + secret + Poly1305.generate_tag(derived[48:] + pad, secret)
    (old,) = (repository / "keys").iterdir()
    encoded = {"salt": base64.b64encode(salt).decode(), "data": base64.b64encode(data).decode()}
    key = json.dumps({**json.loads(old.read_text()), "N": 2, "r": 1, "p": 1, **encoded}).encode()
    old.unlink()
    old.with_name(hashlib.sha256(key).hexdigest()).write_bytes(key)
