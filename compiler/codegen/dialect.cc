#include "compiler/codegen/dialect.h"

namespace kiln {

Formula CommonFormula(ScalarOp op, ValueType type) {
  using enum ScalarOp;
  // clang-format off
  switch (op) {
    case kNeg: return {"-$0", true};
    case kSign: return {"isnan($0) ? $0 : sign($0)"};
    case kFloor: return {"floor($0)", true};
    case kCeil: return {"ceil($0)", true};
    case kSigmoid: return {"1.0f / (1.0f + exp(-$0))", true};
    case kToFloat: case kToInt: return {"$0", true};
    case kToBool: return {type == ValueType::kFloat ? "$0 != 0.0f ? 1 : 0" : "$0 != 0 ? 1 : 0"};
    case kAdd: return {"$0 + $1", true};
    case kSub: return {"$0 - $1", true};
    case kMul: return {"$0 * $1", true};
    case kDiv: return {"$0 / $1", true};
    case kMin: return {"min($0, $1)", true};
    case kMax: return {"max($0, $1)", true};
    case kLess: return {"$0 < $1 ? 1 : 0"};
    case kLessEqual: return {"$0 <= $1 ? 1 : 0"};
    case kEqual: return {"$0 == $1 ? 1 : 0"};
    case kNot: return {type == ValueType::kBool ? "$0 ^ 1" : "~$0", true};
    case kAnd: return {"$0 & $1", true};
    case kOr: return {"$0 | $1", true};
    case kXor: return {"$0 ^ $1", true};
    case kShiftLeft: return {"$0 << ($1 & 31)", true};
    case kShiftRight: return {"$0 >> ($1 & 31)", true};
    case kSelect: return {"$0 != 0 ? $1 : $2"};
    default: return {};
  }
  // clang-format on
}

}  // namespace kiln
