int work(void);

int main(void) {
  work();
  return 0;
}
