// Tells a process that it is the child of a fork, with no system call. Any thread.
#pragma once

namespace ferry {

/// Differs in the child of a fork from what it was in the parent.
unsigned fork_depth() noexcept;

}  // namespace ferry
