version: 1
sizes:
  source: {vocab: old-bin/dict.de.txt, plus: 0, order: '64:cbe53b2ed2dafd3c'}
  target: {vocab: old-bin/dict.en.txt, plus: 0, order: '80:97fd62ad0c65bf27'}
dtype: float32
tensors:
  encoder.version: {shape: [1], optional: true}
  encoder.embed_tokens.weight: [source, 8]
  encoder.embed_positions._float_tensor: {shape: [1], optional: true}
  encoder.layers.{0..1}.in_proj_weight: {shape: [24, 8], optional: true}
  encoder.layers.{0..1}.in_proj_bias: {shape: [24], optional: true}
  encoder.layers.{0..1}.out_proj_weight: {shape: [8, 8], optional: true}
  encoder.layers.{0..1}.out_proj_bias: {shape: [8], optional: true}
  encoder.layers.{0..1}.fc1_weight: {shape: [16, 8], optional: true}
  encoder.layers.{0..1}.fc1_bias: {shape: [16], optional: true}
  encoder.layers.{0..1}.fc2_weight: {shape: [8, 16], optional: true}
  encoder.layers.{0..1}.fc2_bias: {shape: [8], optional: true}
  encoder.layers.{0..1}.self_attn.k_proj.weight: [8, 8]
  encoder.layers.{0..1}.self_attn.k_proj.bias: [8]
  encoder.layers.{0..1}.self_attn.v_proj.weight: [8, 8]
  encoder.layers.{0..1}.self_attn.v_proj.bias: [8]
  encoder.layers.{0..1}.self_attn.q_proj.weight: [8, 8]
  encoder.layers.{0..1}.self_attn.q_proj.bias: [8]
  encoder.layers.{0..1}.self_attn.out_proj.weight: [8, 8]
  encoder.layers.{0..1}.self_attn.out_proj.bias: [8]
  encoder.layers.{0..1}.self_attn_layer_norm.weight: [8]
  encoder.layers.{0..1}.self_attn_layer_norm.bias: [8]
  encoder.layers.{0..1}.fc1.weight: [16, 8]
  encoder.layers.{0..1}.fc1.bias: [16]
  encoder.layers.{0..1}.fc2.weight: [8, 16]
  encoder.layers.{0..1}.fc2.bias: [8]
  encoder.layers.{0..1}.final_layer_norm.weight: [8]
  encoder.layers.{0..1}.final_layer_norm.bias: [8]
  decoder.version: {shape: [1], optional: true}
  decoder.embed_tokens.weight: [target, 8]
  decoder.embed_positions._float_tensor: {shape: [1], optional: true}
  decoder.layers.{0..1}.self_attn.k_proj.weight: [8, 8]
  decoder.layers.{0..1}.self_attn.k_proj.bias: [8]
  decoder.layers.{0..1}.self_attn.v_proj.weight: [8, 8]
  decoder.layers.{0..1}.self_attn.v_proj.bias: [8]
  decoder.layers.{0..1}.self_attn.q_proj.weight: [8, 8]
  decoder.layers.{0..1}.self_attn.q_proj.bias: [8]
  decoder.layers.{0..1}.self_attn.out_proj.weight: [8, 8]
  decoder.layers.{0..1}.self_attn.out_proj.bias: [8]
  decoder.layers.{0..1}.self_attn_layer_norm.weight: [8]
  decoder.layers.{0..1}.self_attn_layer_norm.bias: [8]
  decoder.layers.{0..1}.encoder_attn.k_proj.weight: [8, 8]
  decoder.layers.{0..1}.encoder_attn.k_proj.bias: [8]
  decoder.layers.{0..1}.encoder_attn.v_proj.weight: [8, 8]
  decoder.layers.{0..1}.encoder_attn.v_proj.bias: [8]
  decoder.layers.{0..1}.encoder_attn.q_proj.weight: [8, 8]
  decoder.layers.{0..1}.encoder_attn.q_proj.bias: [8]
  decoder.layers.{0..1}.encoder_attn.out_proj.weight: [8, 8]
  decoder.layers.{0..1}.encoder_attn.out_proj.bias: [8]
  decoder.layers.{0..1}.encoder_attn_layer_norm.weight: [8]
  decoder.layers.{0..1}.encoder_attn_layer_norm.bias: [8]
  decoder.layers.{0..1}.fc1.weight: [16, 8]
  decoder.layers.{0..1}.fc1.bias: [16]
  decoder.layers.{0..1}.fc2.weight: [8, 16]
  decoder.layers.{0..1}.fc2.bias: [8]
  decoder.layers.{0..1}.final_layer_norm.weight: [8]
  decoder.layers.{0..1}.final_layer_norm.bias: [8]
  decoder.output_projection.weight: [target, 8]
loader:
  name: fairseq
settings:
  all_gather_list_size: 16384
  criterion: cross_entropy
  optimizer: null
  lr_scheduler: fixed
  task: translation
  max_tokens: null
  batch_size: null
  num_shards: 1
  arch: transformer
  max_epoch: 0
  max_update: 0
  lr: [0.25]
  reset_dataloader: false
  reset_optimizer: false
  source_lang: null
  target_lang: null
  encoder_layers: 2
  decoder_layers: 2
  encoder_embed_dim: 8
  decoder_embed_dim: 8
  encoder_ffn_embed_dim: 16
  decoder_ffn_embed_dim: 16
  encoder_attention_heads: 2
  decoder_attention_heads: 2
  encoder_normalize_before: false
  encoder_learned_pos: false
  decoder_normalize_before: false
  decoder_learned_pos: false
  activation_fn: relu
  adaptive_softmax_cutoff: null
  share_decoder_input_output_embed: false
  share_all_embeddings: false
  no_token_positional_embeddings: false
  adaptive_input: false
  no_cross_attention: false
  cross_self_attention: false
  decoder_output_dim: 8
  decoder_input_dim: 8
  no_scale_embedding: false
  layernorm_embedding: false
  tie_adaptive_weights: false
  max_source_positions: 1024
  max_target_positions: 1024
unchecked: [fairseq's upgrades of older checkpoints and of other heads]
