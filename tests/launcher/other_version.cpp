// Preloaded, it makes Open MPI look like another major version of itself.
extern "C" const char opal_version_string[] = "99.0.1";  // NOLINT(modernize-avoid-c-arrays)
