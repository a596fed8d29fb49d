#pragma once

// The entry points of a language model's plan. All are CPU memory unless a format says otherwise.
// `tokens` are int32s, and `position` is one int32: how many tokens came before them.
namespace kiln {

// (tokens, position) -> token. Takes one token, and gives the likeliest to follow it. It comes
// first.
inline constexpr char kDecode[] = "decode";
// (tokens, position) -> nothing. The name ends in the number of tokens, all of which must fit the
// context. A plan has any number of these.
inline constexpr char kPrefill[] = "prefill_";
// (sampling) -> token. Draws from the logits of the last decode. The input is four floats: the
// temperature, top-k or 0 for all, top-p, and a random number from 0 and below 1.
inline constexpr char kSample[] = "sample";
// () -> logits. Those of the last decode.
inline constexpr char kLogits[] = "logits";
// (the model's other inputs) -> nothing. Only a model that has such inputs has it.
inline constexpr char kBegin[] = "begin";

}  // namespace kiln
