import itertools

import pytest

from ckptcheck.files.threads import MAX_THREADS, in_order, one_ahead


def test_results_keep_their_order_and_few_are_made_ahead():
    numbers = itertools.count()
    squares = in_order(lambda number: number * number, numbers)
    assert list(itertools.islice(squares, 5)) == [0, 1, 4, 9, 16]
    squares.close()
    assert next(numbers) <= 5 + 3 * MAX_THREADS


def test_an_error_in_making_a_block_comes_after_the_blocks_before_it():
    def blocks():
        yield from (b"a", b"")
        raise OSError("gone")

    made = one_ahead(blocks())
    assert [next(made), next(made)] == [b"a", b""]
    with pytest.raises(OSError, match="gone"):
        next(made)
