package proc

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheTableTheKernelAndTheDescriptorAgreeOnASocket(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	client, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: listener.Addr().(*net.TCPAddr).Port})
	require.NoError(t, err)
	defer func() { _ = client.Close() }()
	server, err := listener.Accept()
	require.NoError(t, err)
	defer func() { _ = server.Close() }()
	_, err = io.WriteString(client, "hello")
	require.NoError(t, err)
	_, err = io.ReadFull(server, make([]byte, 5))
	require.NoError(t, err)

	fs := At("/proc")
	find := func(each func(func(Socket)) error) (found Socket) {
		require.Eventually(t, func() bool {
			return each(func(s Socket) {
				if s.Local.String() == client.RemoteAddr().String() && s.Remote.String() == client.LocalAddr().String() {
					found = s
				}
			}) == nil && found.Inode != 0
		}, time.Minute, time.Millisecond)
		return found
	}
	listed, asked := find(fs.OwnNetwork().Sockets), find(OwnSockets)
	assert.Equal(t, listed.Inode, asked.Inode)
	assert.EqualValues(t, os.Getuid(), listed.UID)
	assert.Equal(t, listed.UID, asked.UID)
	assert.EqualValues(t, 5, asked.Traffic.Bytes)

	var held Descriptor
	budget := 1000
	require.NoError(t, fs.Descriptors(os.Getpid(), &budget, func(d Descriptor) {
		if d.Inode == listed.Inode {
			held = d
		}
	}))
	traffic, err := held.Traffic()
	require.NoError(t, err)
	assert.EqualValues(t, 5, traffic.Bytes)
	held.Inode++
	_, err = held.Traffic()
	assert.ErrorIs(t, err, ErrNotConnected)
	assert.ErrorIs(t, fs.Descriptors(os.Getpid(), new(1), func(Descriptor) {}), ErrTooMany)

	counters, err := fs.OwnNetwork().TCPCounters()
	require.NoError(t, err)
	assert.GreaterOrEqual(t, counters.Established, uint64(2))
	loopback, err := fs.OwnNetwork().LoopbackBytes()
	require.NoError(t, err)
	assert.Positive(t, loopback)
}

func TestAMappedAddressIsAnIPv4One(t *testing.T) {
	text := ""
	for word := range slices.Chunk(netip.MustParseAddr("::ffff:127.0.0.1").AsSlice(), 4) {
		text += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
	}
	assert.Equal(t, "127.0.0.1:8000", parseAddress(text+":1F40").String())
}

func FuzzNetworkFiles(f *testing.F) {
	f.Add("1: 0100007F:DAE4 0100007F:1F40 01 00000000:00000000 02:00000565 00000000 0 0 850626 2\n")
	f.Add("Ip: 1\nTcp: names\nTcp: 1 200 120000 -1 2 2 0 0 4\n")
	f.Add("rchar: 1\nwchar: 2\nsyscr: 3\nsyscw: 4\n")
	f.Fuzz(func(_ *testing.T, text string) {
		_ = parseSockets(strings.NewReader(text), func(Socket) {})
		_, _ = parseTCPCounters([]byte(text))
		_, _ = parseIO([]byte(text))
		_, _ = parseLineage([]byte(text))
		parseDiag([]byte(text))
	})
}
