#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/report/report.h"

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;

struct JsonMaker {
  Json operator()(const auto& value) const { return value; }
  Json operator()(double number) const { return std::round(number * 1000) / 1000; }
  Json operator()(Bytes bytes) const { return bytes.count; }
  Json operator()(const Hash& hash) const { return hash.hex; }
  Json operator()(const Description& description) const { return description.text; }
  Json operator()(const NodeNames& nodes) const { return nodes.names; }
  Json operator()(const Report& report) const {
    Json object = Json::object();
    for (const auto& [key, value] : report) object[key] = std::visit(*this, value);
    return object;
  }
  Json operator()(const Table& table) const {
    Json rows = Json::array();
    for (const Report& row : table) rows.push_back((*this)(row));
    return rows;
  }
};

}  // namespace

std::string ToJson(const Report& report) {
  return JsonMaker()(report).dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) +
         "\n";
}

}  // namespace kiln
