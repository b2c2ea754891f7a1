#include "bench/results/files.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <limits>

#include "bench/results/figures.h"
#include "bench/results/format.h"

namespace cli::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

// accrue has quartiles 1.5, 2 and 2.5, and moves 12 bytes a second. The better limit moves 16.
Case one_case() {
  return {.name = "add",
          .suite = "add",
          .axes = {{"size", "8"}, {"types", "f32+=f64"}, {"micro-batches", "64"}},
          .rows = {{.by = "accrue", .samples = {3, 1, 2}, .bytes = 24, .error = 0, .repeats = true},
                   {.by = "peer", .role = Role::Peer, .samples = {6}, .bytes = 24},
                   {.by = "copy", .role = Role::Limit, .samples = {1}, .bytes = 16},
                   {.by = "slow copy", .role = Role::Limit, .samples = {2}, .bytes = 16},
                   {.by = "mine", .role = Role::User, .status = Status::Wrong, .note = "4, not 5"}},
          .targets = {{"4x peer", "3.00x", false}}};
}

Results run_with_user(const std::string& name) {
  return {.cases = {{.name = "c", .rows = {{.by = name, .role = Role::User, .samples = {1}}}}}};
}

class ResultFiles : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder_); }
  void TearDown() override { fs::remove_all(folder_); }

  const fs::path folder_ =
      fs::path(testing::TempDir()) / ("accrue-results-" + std::to_string(::getpid()));
  const fs::path file_ = folder_ / "run";
};

TEST(ResultFigures, FollowFromTheSamples) {
  const Case work = one_case();
  const Figures ours = figures_of(work, work.rows[0]).value_or(Figures());
  EXPECT_EQ(ours.median.value, 2);
  EXPECT_FALSE(ours.stable);
  EXPECT_EQ(ours.spread, 0.5);
  EXPECT_EQ(ours.bytes_per_second, 12);
  EXPECT_EQ(ours.share, 0.75);
  EXPECT_FALSE(ours.ratio);
  EXPECT_EQ(figures_of(work, work.rows[1]).value_or(Figures()).ratio->value, 3);
  EXPECT_EQ(figures_of(work, work.rows[0], "peer").value_or(Figures()).ratio->value, 1.0 / 3);
  EXPECT_FALSE(figures_of(work, work.rows[0], "mine").value_or(Figures()).ratio);
  EXPECT_FALSE(figures_of(work, work.rows[4]));
}

TEST(ResultFigures, AreWrittenForPeople) {
  EXPECT_EQ(format_value(12.34e-6, Unit::Seconds), "12.3 us");
  EXPECT_EQ(format_value(0x1.8p20, Unit::Bytes), "1.50 MiB");
  EXPECT_EQ(format_value(26049, Unit::Count), "26049");
  EXPECT_EQ(format_ratio(0.999), "0.99x");
}

TEST(ResultNames, KeepOnlyValidUtf8) {
  EXPECT_EQ(as_utf8("aé€\U0010FFFF"), "aé€\U0010FFFF");
  EXPECT_EQ(as_utf8("\xC0\xAF"), R"(\xC0\xAF)");                  // Overlong.
  EXPECT_EQ(as_utf8("\xED\xA0\x80"), R"(\xED\xA0\x80)");          // A surrogate.
  EXPECT_EQ(as_utf8("\xF4\x90\x80\x80"), R"(\xF4\x90\x80\x80)");  // Past the last character.
  EXPECT_EQ(as_utf8("\xE2\x82z\xE2\x82"), R"(\xE2\x82z\xE2\x82)");
}

TEST_F(ResultFiles, JsonKeepsEveryField) {
  Results written{"1.2.3",        "abc",          "today",         {"--size", "1Mi"},
                  {{"cpu", "a"}}, {{"cxx", "b"}}, {{"peer", "c"}}, {{"other", "d"}},
                  true,           {one_case()},   "peer"};
  written.cases[0].targets[0].judged = false;
  written.cases[0].unit = Unit::Bytes;
  written.cases[0].left_out = 0.25;
  written.cases[0].rows[1].samples = {0.1 + 0.2, 5e-324};
  write_json(file_, written);
  const Results read = read_json(file_);

  const auto run = [](const Results& r) {
    return std::tie(r.version, r.commit, r.date, r.flags, r.hardware, r.build, r.peers, r.missing,
                    r.complete, r.baseline);
  };
  const auto work = [](const Case& c) {
    const Target& target = c.targets.at(0);
    return std::tie(c.name, c.suite, c.axes, c.unit, c.left_out, target.text, target.found,
                    target.met, target.judged);
  };
  const auto row = [](const Row& r) {
    return std::tie(r.by, r.role, r.status, r.note, r.samples, r.bytes, r.error, r.repeats);
  };
  EXPECT_EQ(run(read), run(written));
  EXPECT_EQ(work(read.cases.at(0)), work(written.cases[0]));
  for (std::size_t i = 0; i < written.cases[0].rows.size(); ++i) {
    EXPECT_EQ(row(read.cases[0].rows.at(i)), row(written.cases[0].rows[i]));
  }
}

TEST_F(ResultFiles, JsonKeepsInvalidNamesApart) {
  Results results = run_with_user("k\xFE");
  results.cases[0].rows.push_back({.by = "k\xFF\n\"", .samples = {1}});
  write_json(file_, results);
  results = read_json(file_);
  EXPECT_EQ(results.cases[0].rows[0].by, "k\\xFE");
  EXPECT_EQ(results.cases[0].rows[1].by, "k\\xFF\n\"");
}

TEST_F(ResultFiles, JsonThatCouldNotBeReadIsNotWritten) {
  write_file(file_, "old");
  Results results = run_with_user("k");
  results.cases[0].rows[0].error = std::numeric_limits<double>::infinity();
  EXPECT_THAT([&] { write_json(file_, results); },
              ThrowsMessage<std::runtime_error>(HasSubstr("row 'k' of case 'c' has inf in error")));
  EXPECT_EQ(read_file(file_), "old");
}

TEST_F(ResultFiles, CsvHasALineForEachRow) {
  write_csv(file_, {.cases = {one_case()}});
  const std::string axes = "add,add,,,8,f32+=f64,,,,,,,,,64,";
  EXPECT_THAT(
      split(read_file(file_), "\n"),
      ElementsAre("case,suite,device,threads,size,types,offset,stride,tensors,streams,cache,"
                  "strategy,batch,work,micro-batches,by,role,status,unit,samples,median,spread,"
                  "bytes_per_second,share,ratio,error,repeats,note,elements,low,high,stable",
                  axes + "accrue,accrue,measured,seconds,3,2,0.5,12,0.75,,0,true,,2,1,3,false",
                  axes + "peer,peer,measured,seconds,1,6,0,4,0.25,3,,,,2,6,6,false",
                  axes + "copy,limit,measured,seconds,1,1,0,16,1,,,,,2,1,1,false",
                  axes + "slow copy,limit,measured,seconds,1,2,0,8,0.5,,,,,2,2,2,false",
                  axes + "mine,user,wrong,seconds,0,,,,,,,,\"4, not 5\",2,,,"));
}

TEST_F(ResultFiles, CsvKeepsNamesAsText) {
  const std::map<std::string, std::string> cells{{"=cmd()", "'=cmd()"},
                                                 {"+1", "'+1"},
                                                 {"-1", "'-1"},
                                                 {"@a", "'@a"},
                                                 {"\t=1", "\"\t'=1\""},
                                                 {"a;=1", "\"a;'=1\""},
                                                 {"a\n=1", "\"a\n'=1\""},
                                                 {"f32+=bf16", "f32+=bf16"},
                                                 {"a,\"b\"\nc", "\"a,\"\"b\"\"\nc\""},
                                                 {{"\xFF\0", 2}, R"(\xFF\x00)"}};
  for (const auto& [name, cell] : cells) {
    write_csv(file_, run_with_user(name));
    EXPECT_THAT(read_file(file_), HasSubstr("," + cell + ",user,"));
  }
}

TEST_F(ResultFiles, AReaderKeepsTheWholeOldFile) {
  write_file(file_, "old");
  fs::permissions(file_, fs::perms(0604));
  std::ifstream reader(file_);
  replace_file(file_, "new");
  std::string seen;
  reader >> seen;
  EXPECT_EQ(seen, "old");
  EXPECT_EQ(read_file(file_), "new");
  EXPECT_EQ(fs::status(file_).permissions(), fs::perms(0604));
  EXPECT_THAT(entries(folder_), ElementsAre(file_));
}

TEST_F(ResultFiles, LinksAreFollowed) {
  const fs::path link = folder_ / "link";
  fs::create_symlink("run", link);
  for (const char* text : {"while it dangles", "again"}) {
    replace_file(link, text);
    EXPECT_TRUE(fs::is_symlink(link));
    EXPECT_EQ(read_file(file_), text);
  }
  EXPECT_FALSE(is_stream(link));
}

TEST_F(ResultFiles, APipeIsWrittenInPlace) {
  ASSERT_EQ(::mkfifo(file_.c_str(), 0600), 0);
  const int reader = ::open(file_.c_str(), O_RDONLY | O_NONBLOCK);
  EXPECT_TRUE(is_stream(file_));
  replace_file(file_, "text");
  std::string seen(4, ' ');
  EXPECT_EQ(::read(reader, seen.data(), seen.size()), 4);
  EXPECT_EQ(seen, "text");
  ::close(reader);
}

TEST_F(ResultFiles, AnOpenDescriptorIsAppendedTo) {
  write_file(file_, "log ");
  const int descriptor = ::open(file_.c_str(), O_WRONLY | O_APPEND);
  replace_file("/dev/fd/" + std::to_string(descriptor), "text");
  EXPECT_EQ(read_file(file_), "log text");
  ::close(descriptor);
}

TEST_F(ResultFiles, AFailedWriteNamesTheFileAndTheCause) {
  fs::create_symlink("run", file_);
  const std::map<fs::path, std::string> causes{{folder_ / "no/run", "No such file or directory"},
                                               {folder_, "not a regular file"},
                                               {file_, "symbolic links"}};
  for (const auto& cause : causes) {
    EXPECT_THAT(
        [&] { write_csv(cause.first, {}); },
        ThrowsMessage<std::runtime_error>(testing::AllOf(
            StartsWith("cannot write " + in_quotes(cause.first)), HasSubstr(cause.second))));
  }
}

}  // namespace
}  // namespace cli::bench
