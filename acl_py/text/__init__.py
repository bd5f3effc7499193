"""Whole text models in 8 bits, with no framework, and with the same bits on every CPU. Needs the extra `acl_py[text]`.

`Encoder` embeds, classifies and reranks texts, and `Decoder` writes them. Each takes the name of a model on the
Hugging Face hub, or a folder.
"""

from acl_py.text._decoder import Decoder
from acl_py.text._encoder import Encoder

__all__ = ["Decoder", "Encoder"]
