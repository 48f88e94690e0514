// With -O3 -march=skylake-avx512, the first AVX-512 instruction is in the standard library's code.
#include <algorithm>

namespace app {
int cells[4096];

__attribute__((noinline)) void fill_all(int value) {
  std::fill(cells, cells + 4096, value); // fill
}
} // namespace app

int main(int argc, char **) {
  app::fill_all(argc);
  std::sort(app::cells, app::cells + 4096, [](int a, int b) { return a > b; });
  return app::cells[0] != argc;
}
