package binaries

// Env returns variables for a Go program that a test starts. Under the race detector, which no
// benchmark uses, they trade its memory for the CPU that the suites are short of.
func Env() []string {
	if raceDetector {
		return []string{"GOGC=300"}
	}
	return nil
}
