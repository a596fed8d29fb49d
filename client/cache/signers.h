#pragma once

#include <set>
#include <string>

#include "google/protobuf/message_lite.h"
#include "plan_format/service/service.pb.h"

namespace kiln {

// Public keys, in hexadecimal.
using KeySet = std::set<std::string>;

// The keys that have signed it as a statement of this type. If any has, the statement is read.
KeySet SignersOf(const v1::Signed& sealed, google::protobuf::MessageLite& statement);

// These keys, and those that they named as they were retired, through any number of rotations.
// Signing a statement beside a known key earns no trust, since anyone can add a signature.
KeySet WithSuccessors(KeySet keys, const v1::Signed& sealed);

}  // namespace kiln
