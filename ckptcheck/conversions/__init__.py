"""The same layer, stored another way. Each file says how one conversion is recognised, applied and undone.

Recognition reads descriptions alone. numpy is imported only once numbers are computed.
"""

from __future__ import annotations

from ckptcheck.conversions import channels, fused, lora, positions, reshape, transpose, weight_norms

# Each joins the tensors that stand for one weight, and sees what the earlier ones made.
JOINERS = (lora.join, weight_norms.join, fused.join)
# Each explains why a weight has another shape. The first that can, does.
ADAPTERS = (reshape.adapt, transpose.adapt, positions.adapt, channels.adapt)
