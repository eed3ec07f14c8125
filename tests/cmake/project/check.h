#define CHECK(condition)                                                                           \
    if (!(condition)) {                                                                            \
        return __LINE__;                                                                           \
    }

/* The model adds its two inputs, and was calibrated on ones. */
#define CHECK_SUM(model, a, b)                                                                     \
    *model##_input_0() = a;                                                                        \
    *model##_input_1() = b;                                                                        \
    CHECK(model##_run() == ARMSDK_OK)                                                              \
    CHECK(*model##_output_0() > a + b - 0.03f && *model##_output_0() < a + b + 0.03f)
