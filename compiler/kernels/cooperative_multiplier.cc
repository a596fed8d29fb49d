// Subgroups on Vulkan's cooperative matrices, which glslang does not know: see codegen/spirv.h.
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "compiler/kernels/multiplier.h"

namespace kiln {
namespace {

// Order 0 is row by row, and a stride counts the elements of the array that is pointed into. Only a
// named constant becomes an operand of a type.
constexpr char kCooperativeMatrices[] =
    R"(const int kSubgroup = 3, kRows = $0, kColumns = $1, kDepth = $2;
const int kLeft = 0, kRight = 1, kSums = 2;
#define MATRIX(bits, rows, columns, use) spirv_type(extensions = ["SPV_KHR_cooperative_matrix"], \
  capabilities = [6022], id = 4456, bits, kSubgroup, rows, columns, use)
#define LEFT MATRIX(16, kRows, kDepth, kLeft)
#define RIGHT MATRIX(16, kDepth, kColumns, kRight)
#define SUMS MATRIX(32, kRows, kColumns, kSums)
spirv_instruction(id = 80) SUMS sums_of(float each);
spirv_instruction(id = 4457) LEFT load_left(spirv_by_reference ivec4 at, int order, int stride);
spirv_instruction(id = 4457) RIGHT load_right(spirv_by_reference ivec4 at, int order, int stride);
spirv_instruction(id = 4458) void store_sums(spirv_by_reference ivec4 at, SUMS sums, int order, int stride);
spirv_instruction(id = 4459) SUMS multiply_add(LEFT left, RIGHT right, SUMS sums);
)";

class CooperativeMultiplier final : public Multiplier {
 public:
  CooperativeMultiplier(KernelBuilder& k, const BlockLayout& layout)
      : k_(k),
        shape_(layout.instruction),
        down_(layout.block.rows / layout.teams_down() / shape_.rows),
        across_(layout.block.columns / layout.block.across / shape_.columns),
        first_row_(k.Thread() / shape_.team / layout.block.across * down_ * shape_.rows),
        first_column_(k.Thread() / shape_.team % layout.block.across * across_ * shape_.columns) {
    k.UseCooperativeMatrices();
    k.Declare(absl::Substitute(kCooperativeMatrices, shape_.rows, shape_.columns, shape_.depth));
    const Expr zero = k.Variable(k.Literal(0), 1);
    // A matrix's type can only follow that of its components.
    k.ToHalves(zero);
    for (int i = 0; i < down_ * across_; ++i)
      sums_.push_back(Define("SUMS", "sums_of(" + zero.text + ")"));
  }

  void Add(const Panel& left, const Panel& right, RightRows form,
           absl::FunctionRef<void()> meanwhile) override {
    const int in_chunk = ElementsInChunk(Factors::kHalves);
    meanwhile();
    const bool is_by_column = form == RightRows::kOneColumn;
    for (int depth = 0; depth < left.chunks * in_chunk; depth += shape_.depth) {
      std::vector<std::string> columns;
      for (int i = 0; i < across_; ++i) {
        const std::string at = is_by_column ? Pointer(right, ColumnOf(i), depth / in_chunk)
                                            : Pointer(right, depth, ColumnOf(i) / in_chunk);
        columns.push_back(Define("RIGHT", absl::Substitute("load_right($0, $1, $2)", at,
                                                           is_by_column ? 1 : 0, right.pitch)));
      }
      for (int down = 0; down < down_; ++down) {
        const std::string at = Pointer(left, RowOf(down), depth / in_chunk);
        const std::string rows =
            Define("LEFT", absl::Substitute("load_left($0, 0, $1)", at, left.pitch));
        for (int i = 0; i < across_; ++i) {
          k_.Line(absl::Substitute("$0 = multiply_add($1, $2, $0);", sums_[down * across_ + i],
                                   rows, columns[i]));
        }
      }
    }
  }

  void Spill(const Panel& to, const Index& first_row) override {
    for (int down = 0; down < down_; ++down) {
      const Index local = RowOf(down) - first_row;
      k_.If(Condition::Within(local, to.rows), [&] {
        for (int i = 0; i < across_; ++i) {
          const std::string at = Pointer(to, local, ColumnOf(i) / kLanes);
          k_.Line(absl::Substitute("store_sums($0, $1, 0, $2);", at, sums_[down * across_ + i],
                                   to.pitch));
        }
      });
    }
  }

 private:
  Index RowOf(int down) const { return first_row_ + down * shape_.rows; }
  Index ColumnOf(int across) const { return first_column_ + across * shape_.columns; }

  std::string Pointer(const Panel& panel, const Index& row, const Index& chunk) {
    return k_.Print(kPanels, panel.At(k_, row, chunk));
  }

  std::string Define(const char* type, const std::string& value) {
    std::string name = k_.NewName("m");
    k_.Line(absl::StrCat(type, " ", name, " = ", value, ";"));
    return name;
  }

  KernelBuilder& k_;
  const MatrixInstruction shape_;
  // The matrices of sums that a subgroup has.
  const int down_;
  const int across_;
  const Index first_row_;
  const Index first_column_;
  std::vector<std::string> sums_;
};

}  // namespace

std::unique_ptr<Multiplier> MakeCooperativeMultiplier(KernelBuilder& k, const BlockLayout& layout) {
  return std::make_unique<CooperativeMultiplier>(k, layout);
}

}  // namespace kiln
