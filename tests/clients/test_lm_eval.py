"""lm-evaluation-harness scores the served model as it scores the same weights in process."""

import datasets
import lm_eval
import pytest
from lm_eval.tasks import TaskManager

from tests.clients.samples import MODEL

# The first choice is the answer. Some are not what the model would write, so no score is 0 or 1.
QUESTIONS = [
    ("The capital of France is", ["Paris", "Rome", "a vegetable"]),
    ("One, two, three,", ["four", "seven", "blue"]),
    ("Monday, Tuesday, Wednesday,", ["Thursday", "Sunday", "January"]),
    ("The capital of Australia is", ["Canberra", "Sydney", "Köln"]),
    ("17 * 23 =", ["391", "401", "0"]),
    ("A flamingo as an emoji:", ["🦩", "the", "a"]),
]
KINDS = {
    "multiple_choice": ({"doc_to_choice": "choices", "doc_to_target": 0}, ["acc", "acc_norm"]),
    "loglikelihood": ({"doc_to_target": " {{choices[0]}}"}, ["acc", "perplexity"]),
    "loglikelihood_rolling": (
        {"doc_to_text": "", "doc_to_target": "{{text}} {{choices[0]}}."},
        ["word_perplexity", "bits_per_byte"],
    ),
    "generate_until": (
        {
            "doc_to_target": " {{choices[0]}}",
            "generation_kwargs": {"until": [".", ",", "\n", "!", "?"], "max_gen_toks": 6},
        },
        ["exact_match"],
    ),
}


def load_questions(**_):
    rows = [{"text": text, "choices": choices} for text, choices in QUESTIONS]
    return datasets.DatasetDict(test=datasets.Dataset.from_list(rows))


def task(kind):
    fields, metrics = KINDS[kind]
    return {
        "task": kind,
        "output_type": kind,
        "custom_dataset": load_questions,
        "test_split": "test",
        "doc_to_text": "text",
        "metric_list": [{"metric": metric} for metric in metrics],
    } | fields


def evaluate(backend, **arguments):
    return lm_eval.simple_evaluate(
        backend,
        arguments,
        tasks=[task(kind) for kind in KINDS],
        task_manager=TaskManager(include_defaults=False),
        batch_size=4,
        device="cpu",
        bootstrap_iters=0,
    )


@pytest.fixture(scope="module")
def in_process():
    return evaluate("hf", pretrained=MODEL, dtype="float32")


@pytest.fixture(scope="module", params=["remote", "huggingface"])
def served(request, url):
    base_url = f"{url}/v1/completions"
    return evaluate(
        "local-completions", model=MODEL, base_url=base_url, tokenizer_backend=request.param
    )


def responses(results, kind):
    """Each request's text, or its logprob and whether it is the greedy continuation."""
    samples = sorted(results["samples"][kind], key=lambda sample: sample["doc_id"])
    entries = [entry for sample in samples for entry in sample["filtered_resps"]]
    return [part for entry in entries for part in (entry if isinstance(entry, tuple) else [entry])]


@pytest.mark.parametrize("kind", KINDS)
def test_every_response_and_score_is_equal(served, in_process, kind):
    assert len(responses(in_process, kind)) >= len(QUESTIONS)
    assert responses(served, kind) == pytest.approx(responses(in_process, kind), abs=1e-3)
    for metric in KINDS[kind][1]:
        score = in_process["results"][kind][f"{metric},none"]
        assert score not in (0, 1)
        assert served["results"][kind][f"{metric},none"] == pytest.approx(score, rel=1e-4)


def test_the_harness_finds_the_servers_tokenizer(url):
    assert lm_eval.utils.check_remote_tokenizer_support(f"{url}/v1/completions")
