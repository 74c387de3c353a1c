"""What each check of the program `devices` must copy to and from the fake GPU, in rank 0."""

EACH_SIZE = 1 + 200 + 20_000 + 300_000 + 9_000_001
DEVICE_BYTES = {
    "send": 2 * EACH_SIZE,
    "receive": 2 * EACH_SIZE,
    "both": 4 * EACH_SIZE,
    "strided": 2 * 300_200,
    "window": 2 * EACH_SIZE,
}
