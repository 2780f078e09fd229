"""Buffers, some with values that are out of the ordinary on purpose, by the names that people give them."""

from __future__ import annotations

import re

# Attention masks, in either spelling of "never look here": minus infinity or a huge negative number.
MASK = re.compile(r"(mask|alibi|causal|(attn|attention)[._]bias)[^.]*$", re.I)
# Running extremes that have seen no value yet, as in quantization observers.
EXTREME = re.compile(r"(^|[._])(min_val|max_val|best)[^.]*$", re.I)
# Never initialised: fairseq keeps it only for its dtype and device.
UNREAD = re.compile(r"(^|\.)_float_tensor$")


# The endings of tensors that no optimizer trains.
UNTRAINED = (
    "running_mean",
    "running_var",
    "num_batches_tracked",
    "position_ids",
    "inv_freq",
    "_float_tensor",
    "version",
    "mask",
    "masked_bias",
)
