"""Tokenizers of the kinds that the test models lack, small enough to build on the spot."""

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

WORDS = ("red", "green", "blue", "def", "return", "é")
BOS, END = 1, 2
TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.content }}{% endfor %}"


def save_sentencepiece(folder, *added):
    """As Llama 2's: `▁` for a space and before the text, byte fallback, and a BOS."""
    names = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
    names += sorted({character for word in WORDS for character in word})
    merges = []
    for word in WORDS:
        for end, character in enumerate(word):
            if (longer := f"▁{word[: end + 1]}") not in names:
                merges.append((longer[:-1], character))
                names.append(longer)
    vocabulary = {name: id_ for id_, name in enumerate(names)}
    backend = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", BOS)])
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    backend.add_special_tokens(["<unk>", "<s>", "</s>", *added])
    return _save(backend, folder, bos_token="<s>", eos_token="</s>")


def save_byte_level(folder, *added):
    """As GPT-2's, with a token for each byte and no merges."""
    names = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({name: id_ for id_, name in enumerate(names)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<end>", *added])
    return _save(backend, folder, eos_token="<end>")


def _save(backend, folder, **tokens):
    pretrained = PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=TEMPLATE, **tokens)
    pretrained.save_pretrained(folder)
    return str(folder)
