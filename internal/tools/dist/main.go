// Command dist builds graft's release archives and their checksums. Run it from the repository's root.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	version := flag.String("version", "devel", "the version to stamp")
	out := flag.String("out", "dist", "the folder to write to")
	flag.Parse()
	if err := release(*version, *out, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

// release writes one archive for each platform, such as linux/amd64, and checksums.txt.
func release(version, out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, platform := range platforms {
		name, archive, err := buildArchive(version, platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, name))
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "checksums.txt"), checksums, 0o644)
}

func buildArchive(version, platform string) (name string, archive []byte, err error) {
	goos, goarch, _ := strings.Cut(platform, "/")
	binary, err := compile(version, goos, goarch)
	if err != nil {
		return "", nil, err
	}
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return "", nil, err
	}
	program, extension, pack := "graft", "tar.gz", packTar
	if goos == "windows" {
		program, extension, pack = "graft.exe", "zip", packZip
	}
	archive, err = pack([]file{{program, 0o755, binary}, {"LICENSE", 0o644, license}})
	return fmt.Sprintf("graft_%s_%s_%s.%s", version, goos, goarch, extension), archive, err
}

func compile(version, goos, goarch string) ([]byte, error) {
	folder, err := os.MkdirTemp("", "graft-dist-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	binary := filepath.Join(folder, "graft")
	build := exec.Command("go", "build", "-ldflags", "-s -w -X github.com/graft/graft/internal/version.version="+version, "-o", binary, "./cmd/graft")
	build.Env, build.Stderr = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch), os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}
