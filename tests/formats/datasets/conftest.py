"""Sizes at which a few rows already cross the edges of chunks, and of the pieces within one."""

import pytest

from ckptcheck.formats.datasets import arrow, binary, columns, hdf5, indexed, lines, parquet, tensors


@pytest.fixture
def tiny_chunks(monkeypatch):
    for module, name, size in (
        (binary, "CHUNK_BYTES", 200),
        (indexed, "CHUNK_BYTES", 100),
        (lines, "CHUNK_BYTES", 150),
        (parquet, "CHUNK_BYTES", 8),
        (hdf5, "GUESSED_ROW_BYTES", 20),
        (tensors, "CHUNK_ROWS", 4),
    ):
        monkeypatch.setattr(module, name, size)


@pytest.fixture
def tiny_pieces(tiny_chunks, monkeypatch):
    for module, name, size in (
        (binary, "WINDOW_BYTES", 24),
        (lines, "BATCH_BYTES", 60),
        (columns, "PIECE_IDS", 5),
        (arrow, "SLICE_BYTES", 100),
        (parquet, "BATCH_BYTES", 80),
        (hdf5, "PIECE_IDS", 5),
        (hdf5, "BLOCK_ROWS", 3),
    ):
        monkeypatch.setattr(module, name, size)
