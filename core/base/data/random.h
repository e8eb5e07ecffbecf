/* Random numbers: the kernel's for secrets, and a seeded sequence for choices that must replay. */
#pragma once

#include "base/data/macros.h"

void random_bytes(void *out, size_t size);

/* Any value is a valid seed. */
typedef struct {
    uint64_t state;
} Random;

/* A sequence seeded by the kernel. */
Random random_seeded(void);

/* Spreads every bit of the input over the output (the SplitMix64 finaliser). */
static inline uint64_t random_mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

static inline uint64_t random_next(Random *random)
{
    return random_mix(random->state += 0x9e3779b97f4a7c15U);
}

/* From 0 to `limit - 1`; 0 if the limit is not positive. */
static inline int64_t random_below(Random *random, int64_t limit)
{
    return limit > 0 ? (int64_t)(random_next(random) % (uint64_t)limit) : 0;
}
