//go:build !linux || !(amd64 || arm64)

package blobs

func (f file) content() ([]byte, error) { return f.copyContent() }
