/* invalid-code: a function pointer that points at data. The bytes happen to decode as AVX-512, which is not the cause.
 * Link with -Wl,-z,noseparate-code, as older linkers did, or the jump ends in SIGSEGV instead. */

static const unsigned char table[] = {0x62, 0xf2, 0x7d, 0x48, 0xc8, 0xc1, 0x00, 0x00};

int main(void)
{
    void (*volatile callback)(void) = (void (*)(void))table;
    callback();
}
