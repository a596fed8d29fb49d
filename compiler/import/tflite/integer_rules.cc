#include "compiler/import/tflite/integer_rules.h"

namespace kiln::tflite {

IntegerLowering FindIntegerLowering(std::string_view name) {
  for (const auto section : {IntegerDenseRules(), IntegerElementwiseRules(), IntegerImageRules(),
                             IntegerReductionRules(), IntegerTableRules()}) {
    for (const IntegerRule& rule : section) {
      if (rule.name == name) return rule.lower;
    }
  }
  return nullptr;
}

}  // namespace kiln::tflite
