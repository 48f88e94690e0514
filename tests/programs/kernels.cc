// Functions with known vector registers. The program calls none of them, and ends normally.

int calls;

extern "C" void plain(void)
{
    __asm__ volatile("vpaddd %ymm2, %ymm1, %ymm0"); // the line of plain
}

namespace image {

void blend(int) { __asm__ volatile("pxor %xmm3, %xmm4"); }

void blend(float *, long) { __asm__ volatile("pxor %xmm5, %xmm6"); }

int count()
{
    __asm__ volatile("pxor %xmm7, %xmm8");
    return ++calls;
}

template <int N> void scale() { __asm__ volatile("pxor %xmm9, %xmm10"); }
template void scale<4>();

struct Row {
    void operator+=(int);
};

void Row::operator+=(int) { __asm__ volatile("pxor %xmm11, %xmm12"); }

} // namespace image

void (*pointer)(void) = plain;

int main() { return 0; }
