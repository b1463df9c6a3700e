import pytest

from diglot.schemas.errors import InvalidRequest, StartupError, Unsupported
from diglot.schemas.events import FinishReason
from tests.support.small_tokenizers import BOS, save_byte_level, save_sentencepiece

# The markers before the prefix, the suffix and the middle, and a token that closes the middle.
FAMILIES = {
    "StarCoder": ("<fim_prefix>", "<fim_suffix>", "<fim_middle>", "<file_sep>"),
    "Qwen-Coder": ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|endoftext|>"),
    "CodeGemma": ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_separator|>"),
    "DeepSeek-Coder": ("<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>", "<|EOT|>"),
}


@pytest.fixture(scope="module")
def starcoder(tmp_path_factory):
    return save_byte_level(tmp_path_factory.mktemp("starcoder"), *FAMILIES["StarCoder"])


def names(bench, job):
    return [bench.tokenizer.pretrained.convert_ids_to_tokens(id_) for id_ in job.prompt_ids]


@pytest.mark.parametrize("family", FAMILIES)
async def test_a_family_is_found_from_its_tokens(new_bench, tmp_path, family):
    before, between, after, closer = FAMILIES[family]
    bench = new_bench(save_byte_level(tmp_path, *FAMILIES[family]))
    bench.engine.script = [bench.tokenizer.id_of(token) for token in ("1", closer, "2")]
    [choice] = await bench.run("f(", suffix=")")
    assert names(bench, bench.engine.jobs[0]) == [before, "f", "(", between, ")", after]
    assert (choice.text, choice.finish.reason) == ("1", FinishReason.END_OF_TEXT)


async def test_codellama_has_a_bos_and_no_space_before_the_suffix(new_bench, tmp_path):
    bench = new_bench(save_sentencepiece(tmp_path, "▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>"))
    job = await bench.job("def", suffix="e return")
    assert names(bench, job) == ["<s>", "▁<PRE>", "▁def", "▁<SUF>", "e", "▁return", "▁<MID>"]
    assert job.prompt_ids[0] == BOS
    assert bench.tokenizer.id_of("▁<EOT>") in job.end_ids


async def test_a_custom_template_outranks_the_family(new_bench, starcoder):
    bench = new_bench(starcoder, fim_template="<fim_suffix>{suffix}#<fim_prefix>{prefix}")
    job = await bench.job("a", suffix="b")
    assert names(bench, job) == ["<fim_suffix>", "b", "#", "<fim_prefix>", "a"]


async def test_slot_names_in_the_callers_text_stay_text(new_bench, starcoder):
    bench = new_bench(starcoder)
    job = await bench.job("{suffix}", suffix="{prefix}")
    assert "".join(names(bench, job)) == "<fim_prefix>{suffix}<fim_suffix>{prefix}<fim_middle>"


async def test_truncate_cuts_only_the_prefix(new_bench, starcoder):
    bench = new_bench(starcoder)
    job = await bench.job("abcd", suffix="z", truncate=5)
    assert "".join(names(bench, job)) == "<fim_prefix>d<fim_suffix>z<fim_middle>"
    with pytest.raises(InvalidRequest, match="`truncate` must be at least 4"):
        await bench.run("abcd", suffix="z", truncate=3)


async def test_the_prefix_may_be_empty_and_is_all_that_echoes(new_bench, starcoder):
    bench = new_bench(starcoder)
    bench.engine.script = [bench.tokenizer.id_of("1")]
    for prefix in ("", "x="):
        [choice] = await bench.run(prefix, suffix=";", return_full_text=True)
        assert choice.full_text == prefix + "1"


async def test_a_model_without_the_tokens_refuses_and_names_the_flag(bench):
    with pytest.raises(Unsupported, match=r"`suffix`.*--fim-template"):
        await bench.run("x = (", suffix=")")


def test_a_template_needs_both_slots(new_bench):
    with pytest.raises(StartupError, match="--fim-template"):
        new_bench(fim_template="{prefix}")
