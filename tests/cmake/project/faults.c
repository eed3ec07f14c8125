#ifdef OVERFLOW_STACK
int main(void) {
    volatile char more_than_the_stack[5000];
    volatile int anywhere = 0;
    more_than_the_stack[anywhere] = 0;
    return more_than_the_stack[anywhere];
}
#else
int main(void) {
    return *(volatile int *)0x12000000;
}
#endif
