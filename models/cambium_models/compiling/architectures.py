"""This builds the graphs of the BERT family and of ModernBERT from their published weights, without torch."""

from typing import Any

import numpy as np
import onnx

from cambium_models.compiling.graph import FUSED, Writer
from cambium_models.compiling.published import Published, Unusual
from cambium_models.running.runtime import INPUT

_TOKEN_AXIS = 1
_MASKED = -1e4  # added to an attention score, it leaves no weight


def build(model: Published) -> Any:
    """Return a float32 graph from one text's token ids to its vector."""
    kind = model.config.get("model_type")
    if kind not in _BUILDERS:
        raise Unusual(f"its architecture is {kind}")
    graph = Writer("built")
    states = _BUILDERS[kind](graph, model)
    return graph.finish(graph.add("ReduceMean", states, axes=[_TOKEN_AXIS], keepdims=0))


def _bert(graph: Writer, model: Published) -> str:
    model.expect(hidden_act="gelu", position_embedding_type="absolute", is_decoder=False)
    config, weight = model.config, model.weight

    def normed_sum(first: str, second: str, norm: str) -> str:
        scale, shift, epsilon = weight(f"{norm}.weight"), weight(f"{norm}.bias"), config["layer_norm_eps"]
        return graph.add("LayerNormalization", graph.add("Add", first, second), scale, shift, epsilon=epsilon)

    def output(block: str, inner: str, states: str) -> str:
        product = graph.add("MatMul", inner, weight(f"{block}.dense.weight").T)
        return normed_sum(graph.add("Add", product, weight(f"{block}.dense.bias")), states, f"{block}.LayerNorm")

    start = 0 if config["model_type"] == "bert" else config["pad_token_id"] + 1  # RoBERTa counts on from its padding
    places = weight("embeddings.position_embeddings.weight")[None, start : start + model.max_tokens]
    places = places + weight("embeddings.token_type_embeddings.weight")[0]
    tokens = _looked_up(graph, weight("embeddings.word_embeddings.weight"))
    states = normed_sum(tokens, _cut_to_text(graph, places, _TOKEN_AXIS), "embeddings.LayerNorm")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        parts = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
        weights = np.hstack([weight(f"{part}.weight").T for part in parts])
        biases = np.hstack([weight(f"{part}.bias") for part in parts])
        mixed = graph.add("Attention", states, weights, biases, num_heads=config["num_attention_heads"], domain=FUSED)
        mixed, states = _still_needed(graph, model, number, mixed, states)
        states = output(f"{layer}.attention.output", mixed, states)
        wide = graph.add("MatMul", states, weight(f"{layer}.intermediate.dense.weight").T)
        wide = graph.add("BiasGelu", wide, weight(f"{layer}.intermediate.dense.bias"), domain=FUSED)
        states = output(f"{layer}.output", wide, states)
    return states


def _modernbert(graph: Writer, model: Published) -> str:
    model.expect(hidden_activation="silu", attention_bias=False, mlp_bias=False, norm_bias=False)
    model.expect(layer_types=None, rope_parameters=None, rope_scaling=None)
    config, weight, heads = model.config, model.weight, model.config["num_attention_heads"]

    def normed(states: str, norm: str) -> str:
        return graph.add("LayerNormalization", states, weight(f"{norm}.weight"), epsilon=config["norm_eps"])

    def product(states: str, name: str) -> str:
        return graph.add("MatMul", states, weight(f"{name}.weight").T)

    def rotation(base: float) -> list[str]:
        size = config["hidden_size"] // heads
        angles = np.outer(np.arange(model.max_tokens), base ** -(np.arange(0, size, 2) / size))
        return [graph.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    far, near = rotation(config["global_rope_theta"]), rotation(config["local_rope_theta"])
    places = np.arange(model.max_tokens)
    outside = abs(places[:, None] - places) > config["local_attention"] // 2
    window = _cut_to_text(graph, _cut_to_text(graph, outside[None, None] * np.float32(_MASKED), 2), 3)
    states = normed(_looked_up(graph, weight("embeddings.tok_embeddings.weight")), "embeddings.norm")
    for number in range(config["num_hidden_layers"]):
        layer = f"layers.{number}"
        waves, mask = (near, ["", "", window]) if number % config["global_attn_every_n_layers"] else (far, [])
        joined = product(normed(states, f"{layer}.attn_norm") if number else states, f"{layer}.attn.Wqkv")
        query, key, value = graph.add_several(3, "Split", joined, axis=-1)
        query, key = (graph.add("RotaryEmbedding", part, [0], *waves, domain=FUSED) for part in (query, key))
        mixed = graph.add("MultiHeadAttention", query, key, value, *mask, num_heads=heads, domain=FUSED)
        mixed, states = _still_needed(graph, model, number, mixed, states)
        states = graph.add("Add", states, product(mixed, f"{layer}.attn.Wo"))
        joined = product(normed(states, f"{layer}.mlp_norm"), f"{layer}.mlp.Wi")
        wide, gate = graph.add_several(2, "Split", joined, axis=-1)
        wide = graph.add("Mul", graph.add("QuickGelu", wide, alpha=1.0, domain=FUSED), gate)  # with that alpha, SiLU
        states = graph.add("Add", states, product(wide, f"{layer}.mlp.Wo"))
    return normed(states, "final_norm")


def _looked_up(graph: Writer, table: Any) -> str:
    """The token table is most of a small model, so it is kept in float16."""
    return graph.add("Cast", graph.add("Gather", table.astype(np.float16), INPUT), to=onnx.TensorProto.FLOAT)


def _cut_to_text(graph: Writer, table: Any, axis: int) -> str:
    return graph.add("Slice", table, [0], graph.add("Shape", INPUT, start=_TOKEN_AXIS), [axis])


def _still_needed(graph: Writer, model: Published, layer: int, *states: str) -> list[str]:
    """After the last attention, a model that pools by its first token has no use for the others."""
    if model.pooling == "cls" and layer == model.config["num_hidden_layers"] - 1:
        return [graph.add("Slice", each, [0], [1], [_TOKEN_AXIS]) for each in states]
    return list(states)


_BUILDERS = {"bert": _bert, "roberta": _bert, "xlm-roberta": _bert, "modernbert": _modernbert}
