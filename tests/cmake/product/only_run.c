#include "kws.h"

int main(void) {
    return kws_init() || kws_run();
}
