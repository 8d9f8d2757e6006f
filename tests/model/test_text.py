import pytest

from stayhand.model.text import masked, visible


@pytest.mark.parametrize("character", "\0\x1b\r\x7f\x85\xa0\xad\u200b\u202e\u2028\u2066\u3164\ufe0f\U000e0041")
def test_a_character_that_draws_nothing_or_moves_the_cursor_is_spelled_out(character):
    assert visible(f"a{character}b") == f"a<U+{ord(character):04X}>b"


def test_ordinary_text_in_any_script_is_left_alone():
    assert visible("Zoë, 東京, مرحبا, £5") == "Zoë, 東京, مرحبا, £5"


def test_a_new_line_is_kept_only_on_request():
    assert (visible("a\nb"), visible("a\nb", keep_lines=True)) == ("a\\nb", "a\nb")


def test_a_secret_is_masked_at_any_depth_and_in_keys():
    assert masked({"4821": [4821, "pin 4821", 7]}, ["4821"]) == {"***": ["***", "pin ***", 7]}
