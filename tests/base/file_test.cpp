#include "base/file.h"

#include <cstdlib>
#include <ostream>

#include "base/error.h"
#include "support/expect.h"

namespace strop::test {
namespace {

class File : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "strop-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path written(const std::string& content) const {
    write_file(folder_ / "file", [&](std::ostream& stream) { stream << content; });
    return folder_ / "file";
  }

  std::filesystem::path folder_;
};

TEST_F(File, ReadsAndMapsWhatWasWritten) {
  for (const std::string content : {"", "some bytes"}) {
    EXPECT_EQ(read_file(written(content)).text(), content);
    EXPECT_EQ(map_file(written(content)).text(), content);
  }
}

TEST_F(File, AMappingOutlivesAReplacement) {
  const Bytes old_content = map_file(written("old"));
  EXPECT_EQ(read_file(written("new")).text(), "new");
  EXPECT_EQ(old_content.text(), "old");
}

TEST_F(File, AFailedWriteLeavesOnlyTheOldContent) {
  const std::filesystem::path path = written("old");
  EXPECT_TRUE(fails("halfway", [&] { write_file(path, [](std::ostream& /*stream*/) { fail("halfway"); }); }));
  EXPECT_EQ(read_file(path).text(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
}

TEST_F(File, ErrorsNameTheFileAndTheCause) {
  EXPECT_TRUE(fails("absent: No such file", [&] { read_file(folder_ / "absent"); }));
  EXPECT_TRUE(fails("it is a folder", [&] { map_file(folder_); }));
  EXPECT_TRUE(fails("absent/file: No such file", [&] { write_file(folder_ / "absent/file", {}); }));
}

}  // namespace
}  // namespace strop::test
