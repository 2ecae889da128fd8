"""The small language model, against plain loops and values worked by hand."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rlbook.core import get_device
from rlbook.language import Transformer, Vocabulary, generate, log_probs


@pytest.fixture
def model():
    torch.manual_seed(0)
    with torch.device("cpu"):
        return Transformer(6, length=10, width=8)


def tokens(rows):
    return torch.tensor(rows, device="cpu")


def test_texts_come_back_from_their_tokens():
    words = Vocabulary([*range(3), "=", "é"], device="cpu")
    found = words.encode(["2  = é\n", "0", ""])
    assert found.tolist() == [[3, 4, 5], [0, 0, 1], [0, 0, 0]]
    assert words.decode(found) == ["2 = é", "0", ""] and words[2] == words["2"] == 3


@pytest.mark.parametrize("listed", [["a", "a"], [1, "1"], ["a b"], [""]])
def test_words_that_could_not_be_told_apart_are_refused(listed):
    with pytest.raises(ValueError, match="listed once"):
        Vocabulary(listed)


def test_an_unknown_word_and_a_bare_text_are_refused():
    with pytest.raises(ValueError, match="no word 'c'"):
        Vocabulary("ab").encode(["a c"])
    with pytest.raises(TypeError, match="list of texts"):
        Vocabulary("ab").encode("a b")


def test_no_place_reads_a_later_one(model):
    a, b = model(tokens([[1, 2, 3, 4], [1, 2, 5, 5]]))
    assert_close(a[:2], b[:2])
    assert not torch.allclose(a[2], b[2])


def test_padding_changes_nothing(model):
    padded = model(tokens([[0, 0, 1, 2, 3], [1, 0, 2, 3, 0]]))
    (alone,) = model(tokens([[1, 2, 3]]))
    assert_close(padded[0, 2:], alone)
    assert_close(padded[1, [0, 2, 3]], alone)
    assert padded.isfinite().all()


def test_a_text_that_is_too_long_is_refused(model):
    with pytest.raises(ValueError, match="10 tokens at most; got 11"):
        model(tokens([[1] * 11]))


def test_one_pass_scores_as_a_loop_over_the_tokens_does(model):
    prompt, completion = [0, 3, 1], [2, 5, 4]
    wanted = [
        model(tokens([prompt + completion[:t]]))[0, -1].log_softmax(0)[token]
        for t, token in enumerate(completion)
    ]
    found = log_probs(model, tokens([prompt]), tokens([completion]))
    assert_close(found[0], torch.stack(wanted))


def test_generation_stops_counting_after_the_end_token():
    counts_up = nn.Embedding.from_pretrained(torch.eye(6, device="cpu").roll(1, 1))
    said, mask = generate(counts_up, tokens([[0], [2], [3]]), 3, end=3, greedy=True)
    assert said.tolist() == [[1, 2, 3], [3, 3, 3], [4, 5, 0]]
    assert mask.long().tolist() == [[1, 1, 1], [1, 0, 0], [1, 1, 1]]


def test_completions_are_drawn_with_their_probabilities(model):
    prompts = tokens([[1, 2]] * 20_000)
    said, _ = generate(model, prompts, 2, end=-1)
    kinds, counts = said.unique(dim=0, return_counts=True)
    wanted = log_probs(model, prompts[: len(kinds)], kinds).sum(1).exp()
    assert_close(counts / 20_000, wanted, atol=0.01, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_cache_changes_nothing_and_has_each_token_read_once(seed):
    torch.manual_seed(seed)
    model, read = Transformer(9, 40), []
    prompts = torch.randint(1, 9, (5, 4), device=get_device()).tril(1).flip(1)
    model.to(prompts.device)
    plain, _ = generate(lambda x: model(x), prompts, 30, end=-1, greedy=True)
    model.words.register_forward_pre_hook(lambda _, x: read.append(x[0].shape[1]))
    said, _ = generate(model, prompts, 30, end=-1, greedy=True)
    assert said.equal(plain) and read == [4] + [1] * 29


def test_generating_stops_once_every_row_has_ended():
    calls = []

    def says_2(tokens):
        calls.append(tokens.shape[1])
        return 99.0 * torch.nn.functional.one_hot(torch.full_like(tokens, 2))

    said, counts = generate(says_2, torch.ones(1, 1, device="cpu").long(), 4, end=2)
    assert calls == [1] and said.tolist() == [[2] * 4]
    assert counts.tolist() == [[True, False, False, False]]
