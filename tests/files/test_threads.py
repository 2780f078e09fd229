import itertools

import pytest

from ckptcheck.files.threads import MAX_THREADS, in_order, one_ahead


def test_results_keep_their_order_and_few_are_made_ahead():
    numbers = itertools.count()
    squares = in_order(lambda number: number * number, numbers)
    assert list(itertools.islice(squares, 5)) == [0, 1, 4, 9, 16]
    squares.close()
    assert next(numbers) <= 5 + 3 * MAX_THREADS


def test_blocks_made_ahead_keep_their_order():
    blocks = [bytes([number]) * (number << 16) for number in range(40)]
    assert list(one_ahead(blocks)) == blocks


def test_an_error_in_making_a_block_reaches_the_writer():
    def blocks():
        yield b"a"
        raise OSError("gone")

    with pytest.raises(OSError, match="gone"):
        list(one_ahead(blocks()))
