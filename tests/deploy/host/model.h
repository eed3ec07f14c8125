/* A model and an NPU driver in plain C, for the test runner built for the host. */
#ifndef HOST_MODEL_H
#define HOST_MODEL_H

#include <stdint.h>

typedef enum { WORKS, DOES_NOTHING, FAULTS, NPU_HANGS, CPU_HANGS } model_behaviour;

extern model_behaviour behaviour;
extern int stateful;
extern int runs;

#endif
