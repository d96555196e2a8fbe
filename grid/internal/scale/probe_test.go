//go:build scale && linux

package scale

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"

	"github.com/actorgrid/actorgrid/actors/process"
)

// probesVariable names the folder in which each node and worker has a socket that tells what it uses.
const probesVariable = "SCALE_PROBES"

var profiles = flag.String("profiles", "", "a `folder` for profiles of each process at each measurement")

// usage is what one process uses now, or has used since it started.
type usage struct {
	Heap, Resident, Goroutines, Files, Sockets int64
	// Written is the bytes written to streams and files, which leaves out gossip's packets.
	Written   int64
	Allocated int64
	// CPU leaves out what the measurements themselves have cost.
	CPU time.Duration
}

// plus adds v, or with a sign of -1 subtracts it.
func (u usage) plus(v usage, sign int64) usage {
	return usage{
		u.Heap + sign*v.Heap, u.Resident + sign*v.Resident, u.Goroutines + sign*v.Goroutines, u.Files + sign*v.Files, u.Sockets + sign*v.Sockets,
		u.Written + sign*v.Written, u.Allocated + sign*v.Allocated, u.CPU + time.Duration(sign)*v.CPU,
	}
}

// sum adds up the processes whose names start with prefix.
func sum(all map[string]usage, prefix string) (total usage) {
	for name, u := range all {
		if strings.HasPrefix(name, prefix) {
			total = total.plus(u, 1)
		}
	}
	return total
}

// serveProbe answers each connection with the usage. What it reads there is where to write profiles.
func serveProbe() {
	name := os.Args[3] + "." + cmp.Or(process.Role(), "node") + ".probe"
	path := filepath.Join(os.Getenv(probesVariable), name)
	_ = os.Remove(path) // of an earlier worker
	socket := must(net.Listen("unix", path))
	go func() {
		var overhead time.Duration
		for {
			conn, began := must(socket.Accept()), ownCPU()
			u := ownUsage()
			if profile := must(io.ReadAll(conn)); len(profile) > 0 {
				writeProfiles(string(profile))
			}
			u.CPU = began - overhead
			overhead += ownCPU() - began
			_, _ = json.NewEncoder(conn).Encode(u), conn.Close()
		}
	}()
}

var cpuProfile *os.File

// writeProfiles writes the heap's at once, and starts one of the CPU that the next call ends.
func writeProfiles(path string) {
	runtime.MemProfileRate = 8 << 10
	pprof.StopCPUProfile()
	_ = cpuProfile.Close() // there is none at first
	heap := must(os.Create(path + ".heap"))
	cpuProfile = must(os.Create(path + ".cpu"))
	must(0, cmp.Or(pprof.WriteHeapProfile(heap), heap.Close(), pprof.StartCPUProfile(cpuProfile)))
}

func ownUsage() usage {
	runtime.GC()
	runtime.GC() // a sync.Pool keeps its contents through one
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	u := usage{
		Heap: int64(memory.HeapAlloc), Allocated: int64(memory.TotalAlloc), Goroutines: int64(runtime.NumGoroutine()),
		Resident: procField("status", "RssAnon") << 10, Written: procField("io", "wchar"),
	}
	for _, file := range must(os.ReadDir("/proc/self/fd")) {
		u.Files++
		if target, _ := os.Readlink("/proc/self/fd/" + file.Name()); strings.HasPrefix(target, "socket:") {
			u.Sockets++
		}
	}
	return u
}

func procField(file, name string) (value int64) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/"+file))), "\n"+name+":")
	must(fmt.Sscan(rest, &value))
	return value
}

func ownCPU() time.Duration {
	var used syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// measure asks every living node and worker, which it names like node00.node.
func (h *hosts) measure() map[string]usage {
	all := map[string]usage{}
	for _, path := range must(filepath.Glob(filepath.Join(h.home, "*.probe"))) {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		if err != nil {
			continue // it has been killed
		}
		name := strings.TrimSuffix(filepath.Base(path), ".probe")
		if *profiles != "" {
			fmt.Fprint(conn, filepath.Join(*profiles, name+time.Now().Format(".150405.000")))
		}
		var u usage
		must(0, cmp.Or(conn.CloseWrite(), json.NewDecoder(conn).Decode(&u), conn.Close()))
		all[name] = u
	}
	return all
}

// disk is what the files in the node's data folder take up.
func (n *node) disk() (bytes int64) {
	_ = filepath.WalkDir(n.data, func(path string, _ fs.DirEntry, _ error) error {
		var file syscall.Stat_t
		if syscall.Lstat(path, &file) == nil { // else it has just been deleted
			bytes += file.Blocks * 512
		}
		return nil
	})
	return bytes
}
