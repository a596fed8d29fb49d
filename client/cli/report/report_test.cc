#include "client/cli/report/report.h"

#include <gtest/gtest.h>

namespace kiln {
namespace {

TEST(ReportTest, AlignsFieldsAndThenTables) {
  const Table plans = {{{"name", "größe"}, {"size", Bytes{1536}}, {"tuned", true}},
                       {{"name", "b"}, {"size", Bytes{7}}, {"tuned", false}}};
  EXPECT_EQ(ToText({{"plans", plans}, {"none", Table{}}, {"id", "x"}, {"time_ms", 1.239}}),
            "id       x\n"
            "time_ms  1.24\n"
            "\n"
            "plans:\n"
            "NAME      SIZE  TUNED\n"
            "größe  1.5 KiB  yes\n"
            "b          7 B  no\n");
}

TEST(ReportTest, WrapsDescriptionsAndListsInsideTheirColumns) {
  const std::string stage(30, 's');
  const std::string node(30, 'n');
  const Report row = {{"a", Description{stage + " | " + stage + " [t8]"}},
                      {"b", std::vector<std::string>{"x", node, node, node}}};
  EXPECT_EQ(ToText({{"rows", Table{row}}}), "rows:\nA" + std::string(36, ' ') + "B\n" +  //
                                                stage + " |     x, " + node + ",\n" +    //
                                                stage + " [t8]  " + node + ",\n" +       //
                                                std::string(37, ' ') + node + "\n");
}

TEST(ReportTest, CutsLongNodeNamesBetweenCharacters) {
  const std::string start(48, 'n');
  EXPECT_EQ(ToText({{"nodes", NodeNames{{start + "ößööö"}}}}), "nodes  " + start + "...\n");
}

TEST(ReportTest, KeepsControlCharactersFromTheTerminal) {
  EXPECT_EQ(ToText({{"name", "a\x1b[2J\nb"}}), "name  a [2J b\n");
}

TEST(ReportTest, JsonHoldsWholeValuesAndSurvivesBadUtf8) {
  EXPECT_EQ(ToJson({{"size", Bytes{1536}},
                    {"digest", Hash{"0123456789abcdef"}},
                    {"name", "\"\xff"},
                    {"rows", Table{}}}),
            "{\n"
            "  \"size\": 1536,\n"
            "  \"digest\": \"0123456789abcdef\",\n"
            "  \"name\": \"\\\"\uFFFD\",\n"
            "  \"rows\": []\n"
            "}\n");
}

}  // namespace
}  // namespace kiln
