#include "plan_format/protocol/rollout.h"

#include "absl/strings/str_cat.h"
#include "plan_format/protocol/input_shapes.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/digest.h"

namespace kiln {
namespace {

std::map<std::string, Shape> PublishedShapes(const v1::Member& member) {
  std::map<std::string, Shape> shapes;
  for (const v1::InputShape& entry : member.input_shapes()) {
    shapes[entry.input()] = {entry.shape().begin(), entry.shape().end()};
  }
  return shapes;
}

}  // namespace

uint32_t PlaceInRollout(const std::string& name, uint32_t candidate, const std::string& device_id) {
  const Digest draw = Digest::OfFields({name, absl::StrCat(candidate), device_id});
  const auto number_at = [&](int i) -> uint32_t {
    return draw.bytes[i] << 16 | draw.bytes[i + 1] << 8 | draw.bytes[i + 2];
  };
  // Library 0.1.0 knows only the whole percent.
  return number_at(0) % 100 * kSharePerPercent + number_at(3) % kSharePerPercent;
}

const v1::Version& VersionFor(const v1::Mapping& mapping, const std::string& device_id) {
  if (!mapping.has_candidate() || device_id.empty()) return mapping.current();
  const uint32_t share = mapping.percent() * kSharePerPercent + mapping.millionths();
  return PlaceInRollout(mapping.name(), mapping.candidate().number(), device_id) < share
             ? mapping.candidate()
             : mapping.current();
}

absl::StatusOr<v1::Member> FindMember(const v1::Version& version, const ModelName& name) {
  std::string others;
  for (const v1::Member& member : version.members()) {
    if (member.name() == name.member) return member;
    absl::StrAppend(&others, " ",
                    ModelName{name.release, member.name(), name.tag, name.version}.ToString());
  }
  return absl::NotFoundError(
      absl::StrCat("no model is published as ", name.ToString(), "; the release has", others));
}

bool HasPublishedOptions(const v1::Member& member) {
  return !member.input_shapes().empty() || !member.outputs().empty();
}

PlanOptions OptionsForMember(const v1::Member& member, PlanOptions options) {
  if (!HasPublishedOptions(member)) return options;
  // The first entry point's options may come under its name, and then they are all that it has.
  if (!member.signatures().empty()) {
    const auto first = options.inference.signatures.find(member.signatures(0).name());
    if (first != options.inference.signatures.end() && first->second != SignatureOptions()) {
      return options;
    }
  }
  if (options.outputs.empty()) options.outputs = {member.outputs().begin(), member.outputs().end()};
  const auto inputs = ListFromWire<DeclaredInput>(member.inputs());
  if (!inputs.ok()) return options;
  return WithShapesThatServe(std::move(options), *inputs, PublishedShapes(member));
}

std::string GivenCheckFor(const v1::Member& member, const PlanOptions& options) {
  // A publisher's check is of the first entry point, whatever is asked of the others.
  PlanOptions of_first = OptionsOfResults(options);
  std::erase_if(of_first.inference.signatures, [&](const auto& signature) {
    return member.signatures().empty() || signature.first != member.signatures(0).name();
  });
  const std::string wanted = CanonicalForm(of_first);
  for (const v1::GivenCheck& check : member.checks()) {
    const absl::StatusOr<PlanOptions> served = FromWire(check.options());
    if (!served.ok()) continue;
    for (const PlanOptions& form : {*served, OptionsForMember(member, *served)}) {
      if (CanonicalForm(OptionsOfResults(form)) == wanted) return check.file();
    }
  }
  return "";
}

}  // namespace kiln
