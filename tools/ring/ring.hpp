#pragma once

#include <ferry/ferry.hpp>

/// Passes checked messages round all ranks, `laps` times. Returns the exit status.
int ring(const ferry::Options& options, int laps);
