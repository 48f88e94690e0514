// deliberate-trap: clang, and gcc since 13, end a function that lacks its return with ud2 when not optimising.

int sign(int number)
{
    if (number > 1)
        return 1;
}

int main(int argc, char **)
{
    return sign(argc);
}
