"""The settings that make each architecture tiny, with whatever is special to it switched on."""

from transformers import AutoConfig, AutoModelForImageTextToText

from tests.tiny import build, make_config, make_model

WINDOW = {"sliding_window": 11}
MIXED = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts_per_tok": 2}
SMALL_EXPERTS = EXPERTS | {"num_experts": 4, "moe_intermediate_size": 16}
UNGROUPED = {"num_key_value_heads": ..., "head_dim": ...}
CONV = {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]}
DELTA = {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 6,
}
DELTA_EXPERTS = DELTA | SMALL_EXPERTS | {"shared_expert_intermediate_size": 16}
MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
GEMMA4 = WINDOW | {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "global_head_dim": 16,
    "num_kv_shared_layers": 2,
    "final_logit_softcapping": 3.0,
    "use_bidirectional_attention": "vision",
}

TREE = {
    "cohere": {"logit_scale": 0.5},
    "gemma": {},
    "gemma2": MIXED | {"attn_logit_softcapping": 0.7, "final_logit_softcapping": 3.0},
    "gemma3_text": MIXED | {"final_logit_softcapping": 3.0},
    "gemma4_text": GEMMA4 | {"vocab_size_per_layer_input": 600, "hidden_size_per_layer_input": 8},
    "gemma4_unified_text": GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
    "gpt2": UNGROUPED | {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": UNGROUPED,
    "gpt_oss": MIXED | EXPERTS | {"num_local_experts": 4, "max_position_embeddings": ...},
    "granite": {"logits_scaling": 2.0, "attention_multiplier": 0.2},
    "lfm2": CONV | {"conv_bias": True},
    "lfm2_moe": CONV | SMALL_EXPERTS | {"num_dense_layers": 1},
    "lfm3": CONV,
    "llama": {},
    "llama4_text": {
        "intermediate_size_mlp": 48,
        "num_local_experts": 2,
        "no_rope_layers": [1, 0],
        "attention_chunk_size": 13,
        "floor_scale": 9,
        "attn_scale": 0.5,
    },
    "ministral": MIXED,
    "ministral3": {
        "rope_parameters": {
            "rope_type": "yarn",
            "rope_theta": 1e4,
            "factor": 64.0,
            "original_max_position_embeddings": 16,
            "llama_4_scaling_beta": 0.5,
        }
    },
    "mistral": WINDOW,
    "mixtral": WINDOW | EXPERTS | {"num_local_experts": 4},
    "olmo2": {},
    "olmo3": MIXED,
    "opt": UNGROUPED | {"ffn_dim": 48, "word_embed_proj_dim": 16, "init_std": 0.3},
    "phi": {},
    "phi3": WINDOW,
    "qwen2": MIXED | {"use_sliding_window": True},
    "qwen3": MIXED | {"use_sliding_window": True},
    "qwen3_5_moe_text": DELTA_EXPERTS,
    "qwen3_5_text": DELTA,
    "qwen3_moe": WINDOW | SMALL_EXPERTS | {"use_sliding_window": True},
    "qwen3_next": DELTA_EXPERTS,
    "smollm3": MIXED | {"use_sliding_window": True, "no_rope_layer_interval": 2},
    "starcoder2": WINDOW,
}
TOWERS = TREE | {"qwen3_vl_text": MROPE, "qwen3_vl_moe_text": MROPE | SMALL_EXPERTS}
PLAIN = {
    "bloom": UNGROUPED,
    "falcon": UNGROUPED | {"alibi": True},
    "gpt_neo": UNGROUPED | {"attention_types": [[["global", "local"], 1]], "window_size": 11},
    "mamba": UNGROUPED | {"state_size": 4},
}
WRAPPED = {
    "gemma3": "gemma3_text",
    "gemma4": "gemma4_text",
    "gemma4_unified": "gemma4_unified_text",
    "lfm2_vl": "lfm2",
    "llama4": "llama4_text",
    "mistral3": "ministral3",
    "qwen3_5": "qwen3_5_text",
    "qwen3_5_moe": "qwen3_5_moe_text",
    "qwen3_vl": "qwen3_vl_text",
    "qwen3_vl_moe": "qwen3_vl_moe_text",
}
_VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "depth": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_heads": 2,
    "head_dim": 8,
    "out_hidden_size": 32,
    "deepstack_visual_indexes": [],
}


def make(architecture):
    """A tiny model of any architecture above. A wrapper has a vision tower too."""
    if architecture not in WRAPPED:
        return make_model(architecture, **(TREE | PLAIN)[architecture])
    text = make_config(WRAPPED[architecture], **TOWERS[WRAPPED[architecture]])
    vision = AutoConfig.for_model(architecture).vision_config
    for name in _VISION.keys() & vars(vision).keys() if vision else ():
        setattr(vision, name, _VISION[name])
    config = AutoConfig.for_model(architecture, text_config=text, vision_config=vision)
    return build(AutoModelForImageTextToText, config)
