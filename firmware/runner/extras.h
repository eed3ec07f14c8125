/* Parts of the test runner that an image may lack. Each then gives an empty range. */
#ifndef ARMSDK_EXTRAS_H
#define ARMSDK_EXTRAS_H

#include "armsdk/model.h"

/* Words that show how the board is set up. */
armsdk_range runner_facts(void);

/* Counts four events by layer in the next inference. Gives the place where the totals will be. */
armsdk_range runner_profile(const uint8_t *event_words);

#endif
