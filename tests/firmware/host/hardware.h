/* Stands in for the register accesses and special instructions of armsdk/cortex_m.h. */
#include <stdint.h>

typedef enum { READ, WRITE, BARRIER, MASK, RESTORE, HELD, SLEEP, TIME, LOCK, UNLOCK } host_event;

extern uint32_t (*host_machine)(host_event event, uint32_t address, uint32_t value);

#define read_register(address) host_machine(READ, address, 0)
#define write_register(address, value) (void)host_machine(WRITE, address, value)
#define barrier() (void)host_machine(BARRIER, 0, 0)
#define mask_interrupts() host_machine(MASK, 0, 0)
#define restore_interrupts(mask) (void)host_machine(RESTORE, 0, mask)
#define interrupts_held_back() host_machine(HELD, 0, 0)
#define wait_for_interrupt() (void)host_machine(SLEEP, 0, 0)
#define active_exception() 0u
