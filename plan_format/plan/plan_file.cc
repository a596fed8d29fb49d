#include "plan_format/plan/plan_file.h"

#include <array>
#include <bit>
#include <cstddef>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "plan_format/plan/plan_table.h"
#include "plan_format/plan/verifier.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kIdentifier = "KPLN";
constexpr uint64_t kSegmentAlignment = 64;

// The start of the head. The first two fields are those of any FlatBuffer. The others lie in a gap
// before the root table, so they can be read before anything is trusted.
struct Prefix {
  uint32_t root_offset;
  std::array<char, 4> identifier;
  uint32_t format_version;
  // Includes the seal: the digest of the rest of the head, with which it ends.
  uint32_t head_size;
};

constexpr size_t kGapOffset = offsetof(Prefix, format_version);
constexpr size_t kGapSize = sizeof(Prefix) - kGapOffset;
constexpr size_t kSealSize = sizeof(Digest);

Prefix ReadPrefix(std::string_view file) {
  Prefix prefix{};
  std::memcpy(&prefix, file.data(), sizeof(prefix));
  return prefix;
}

uint64_t NextSegmentOffset(uint64_t end) {
  return (end + kSegmentAlignment - 1) / kSegmentAlignment * kSegmentAlignment;
}

std::string_view WithoutSeal(std::string_view head) {
  return head.substr(0, head.size() - kSealSize);
}

std::string SealFor(std::string_view head) {
  const Digest digest = Digest::Of(WithoutSeal(head));
  return {digest.bytes.begin(), digest.bytes.end()};
}

std::string MakeHead(const Plan& plan, std::span<const Digest> constant_digests) {
  std::string head = PackPlan(plan, constant_digests);
  head.insert(kGapOffset, kGapSize, '\0');
  head.append(kSealSize, '\0');
  Prefix prefix = ReadPrefix(head);
  prefix.root_offset += kGapSize;
  prefix.format_version = FeaturesOf(plan).empty() ? kPlainPlanFormat : kPlanFormatWithFeatures;
  prefix.head_size = head.size();
  std::memcpy(head.data(), &prefix, sizeof(prefix));
  ResealPlanHead(head);
  return head;
}

absl::Status Damaged(const std::string& how) {
  return absl::DataLossError(absl::StrCat("the plan is damaged: ", how));
}

absl::Status Truncated(std::string_view file) {
  return absl::DataLossError(
      absl::StrCat("the plan is truncated: it ends after ", file.size(), " bytes"));
}

absl::StatusOr<std::string_view> FindHead(std::string_view file) {
  if (!LooksLikePlan(file)) {
    return absl::InvalidArgumentError("not a Kiln plan: the identifier KPLN is missing");
  }
  if (file.size() < sizeof(Prefix)) return Truncated(file);
  const Prefix prefix = ReadPrefix(file);
  if (prefix.format_version != kPlainPlanFormat &&
      prefix.format_version != kPlanFormatWithFeatures) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the plan has format version ", prefix.format_version, ", but this program reads versions ",
        kPlainPlanFormat, " and ", kPlanFormatWithFeatures));
  }
  if (prefix.head_size < sizeof(Prefix) + kSealSize || prefix.head_size >= INT32_MAX) {
    return Damaged("the size of its head is impossible");
  }
  if (prefix.head_size > file.size()) return Truncated(file);
  return file.substr(0, prefix.head_size);
}

// Reads the head with which `file` starts.
absl::StatusOr<UnpackedPlan> ReadHead(std::string_view file) {
  KILN_ASSIGN_OR_RETURN(const std::string_view head, FindHead(file));
  if (!head.ends_with(SealFor(head))) return Damaged("its head does not match its hash");
  return UnpackPlan(WithoutSeal(head));
}

absl::Status PadSegment(uint64_t size, const ByteSink& sink) {
  static constexpr std::array<char, kSegmentAlignment> kZeros{};
  return sink({kZeros.data(), NextSegmentOffset(size) - size});
}

// A file whose head is intact and whose segments are all there, though not yet checked.
struct Contents {
  Plan plan;
  // Of the constants.
  std::vector<FileSegment> segments;
};

absl::StatusOr<Contents> ReadContents(std::string_view file) {
  KILN_ASSIGN_OR_RETURN(UnpackedPlan unpacked, ReadHead(file));
  Contents contents{std::move(unpacked.plan)};
  uint64_t end = ReadPrefix(file).head_size;
  for (size_t i = 0; i < contents.plan.constants.size(); ++i) {
    Constant& constant = contents.plan.constants[i];
    const uint64_t offset = NextSegmentOffset(end);
    const uint64_t size = constant.region.size;
    if (offset > file.size() || size > file.size() - offset) return Truncated(file);
    if (file.substr(end, offset - end).find_first_not_of('\0') != std::string_view::npos) {
      return Damaged(absl::StrCat("the padding before constant ", i, " is not zero"));
    }
    constant.data = file.substr(offset, size);
    contents.segments.push_back({offset, size, unpacked.constant_digests[i]});
    end = offset + size;
  }
  if (end != file.size()) return Damaged(absl::StrCat(file.size() - end, " bytes follow its end"));
  return contents;
}

}  // namespace

std::string EncodePlan(const Plan& plan) {
  std::vector<Digest> digests;
  digests.reserve(plan.constants.size());
  for (const Constant& constant : plan.constants) digests.push_back(Digest::Of(constant.data));
  const auto write_constant = [&](size_t index, const ByteSink& sink) {
    return sink(plan.constants[index].data);
  };
  std::string file;
  WritePlan(plan, digests, write_constant, AppendingTo(file)).IgnoreError();
  return file;
}

absl::Status WritePlan(const Plan& plan, std::span<const Digest> constant_digests,
                       WriteConstant write_constant, const ByteSink& sink) {
  const std::string head = MakeHead(plan, constant_digests);
  KILN_RETURN_IF_ERROR(sink(head));
  for (size_t i = 0; i < plan.constants.size(); ++i) {
    KILN_RETURN_IF_ERROR(
        PadSegment(i == 0 ? head.size() : plan.constants[i - 1].region.size, sink));
    KILN_RETURN_IF_ERROR(write_constant(i, sink));
  }
  return absl::OkStatus();
}

bool LooksLikePlan(std::string_view file) {
  return file.size() >= kGapOffset &&
         file.substr(offsetof(Prefix, identifier)).starts_with(kIdentifier);
}

absl::StatusOr<Plan> DecodePlan(std::string_view file) {
  KILN_ASSIGN_OR_RETURN(Contents contents, ReadContents(file));
  for (size_t i = 0; i < contents.plan.constants.size(); ++i) {
    if (Digest::Of(contents.plan.constants[i].data) != contents.segments[i].digest) {
      return Damaged(absl::StrCat("constant ", i, " does not match its hash"));
    }
  }
  KILN_RETURN_IF_ERROR(VerifyPlan(contents.plan));
  return std::move(contents.plan);
}

absl::StatusOr<Plan> DecodeIntactPlan(std::string_view file) {
  KILN_ASSIGN_OR_RETURN(Contents contents, ReadContents(file));
  KILN_RETURN_IF_ERROR(VerifyPlan(contents.plan));
  return std::move(contents.plan);
}

absl::StatusOr<Plan> DecodePlanHead(std::string_view head) {
  KILN_ASSIGN_OR_RETURN(UnpackedPlan unpacked, ReadHead(head));
  KILN_RETURN_IF_ERROR(VerifyPlan(unpacked.plan));
  return std::move(unpacked.plan);
}

absl::StatusOr<PlanFile> PlanFile::Split(const SharedBytes& file) {
  KILN_ASSIGN_OR_RETURN(const Contents contents, ReadContents(file.view()));
  PlanFile split = {{file.Slice(0, ReadPrefix(file.view()).head_size)}};
  for (const FileSegment& segment : contents.segments)
    split.segments.push_back(file.Slice(segment.offset, segment.size));
  return split;
}

uint64_t PlanFile::size() const {
  uint64_t size = 0;
  for (const SharedBytes& segment : segments) size = NextSegmentOffset(size) + segment.size();
  return size;
}

absl::Status PlanFile::Write(const ByteSink& sink) const {
  for (size_t i = 0; i < segments.size(); ++i) {
    if (i > 0) KILN_RETURN_IF_ERROR(PadSegment(segments[i - 1].size(), sink));
    KILN_RETURN_IF_ERROR(sink(segments[i].view()));
  }
  return absl::OkStatus();
}

Digest PlanFile::Hash() const { return *Digest::OfSource(std::bind_front(&PlanFile::Write, this)); }

absl::StatusOr<Plan> PlanFile::Decode() const {
  KILN_ASSIGN_OR_RETURN(UnpackedPlan unpacked,
                        ReadHead(segments.empty() ? "" : segments[0].view()));
  std::vector<Constant>& constants = unpacked.plan.constants;
  if (segments.size() != constants.size() + 1)
    return Damaged("it has other segments than it lists");
  for (size_t i = 0; i < constants.size(); ++i) {
    constants[i].data = segments[i + 1].view();
    if (constants[i].data.size() != constants[i].region.size)
      return Damaged(absl::StrCat("constant ", i, " has the wrong size"));
  }
  KILN_RETURN_IF_ERROR(VerifyPlan(unpacked.plan));
  return std::move(unpacked.plan);
}

absl::StatusOr<PlanFile> PlanFile::WithHeadOf(const Plan& plan) const {
  KILN_ASSIGN_OR_RETURN(const UnpackedPlan before, ReadHead(segments[0].view()));
  PlanFile file = *this;
  file.segments[0] = SharedBytes(MakeHead(plan, before.constant_digests));
  return file;
}

void ResealPlanHead(std::string& file) {
  const absl::StatusOr<std::string_view> head = FindHead(file);
  if (head.ok()) file.replace(head->size() - kSealSize, kSealSize, SealFor(*head));
}

absl::StatusOr<std::vector<Feature>> ListFeatures(std::string_view file) {
  KILN_ASSIGN_OR_RETURN(const Contents contents, ReadContents(file));
  return FeaturesOf(contents.plan);
}

absl::StatusOr<std::vector<FileSegment>> ListSegments(std::string_view file) {
  KILN_ASSIGN_OR_RETURN(Contents contents, ReadContents(file));
  const std::string_view head = *FindHead(file);
  contents.segments.insert(contents.segments.begin(), {0, head.size(), Digest::Of(head)});
  return std::move(contents.segments);
}

}  // namespace kiln
