package trackerclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"

	"github.com/holdfast-operator/holdfast/internal/text/jsonlimit"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// One reply serves all the tenants of a node, and each of them can lengthen it with containers and terminals.
// So it is decoded as it arrives, loses detail when it is long, and fails only beyond what a kubelet can run.
const (
	maxContainers = 20_000
	// detailedSessions is how many sessions are kept before each further container keeps only its least idle.
	detailedSessions = 1024
	// maxNodeWork is how many sessions of Work are kept before each further container that has some gets an error.
	maxNodeWork = 8192
	maxNodeText = 128
)

// NodeStatus asks a node tracker for all its terminals and held commands, and for the work in these pods.
func (c *Client) NodeStatus(ctx context.Context, node netip.AddrPort, pods ...trackerapi.PodRequest) (trackerapi.NodeStatus, error) {
	url := "https://" + node.String() + trackerapi.NodeStatusPath
	var body []byte
	if len(pods) > 0 {
		body, _ = json.Marshal(trackerapi.NodeRequest{Pods: pods}) // Its numbers come from durations, and so are finite.
	}
	content, err := c.send(ctx, http.MethodGet, url, "", body)
	if err != nil {
		return trackerapi.NodeStatus{}, err
	}
	defer func() { _ = content.Close() }()
	stream := &nodeStream{body: content}
	stream.decoder = json.NewDecoder(stream)
	switch err := stream.decode(); {
	case stream.exceeded > 0:
		return trackerapi.NodeStatus{}, tooLarge(url, stream.exceeded)
	case stream.readErr != nil:
		return trackerapi.NodeStatus{}, noAnswer(ctx, url, stream.readErr)
	case err != nil:
		return trackerapi.NodeStatus{}, wrongFormat(url, err)
	}
	return trackerapi.NodeStatus{Containers: stream.containers, LookedForWork: stream.lookedForWork, Cursor: stream.cursor}, nil
}

// nodeStream decodes a NodeStatus one container at a time.
type nodeStream struct {
	body    io.Reader
	decoder *json.Decoder

	read     int
	readErr  error
	exceeded int // the limit in bytes that the reply broke

	containers     []trackerapi.Container
	sessions, work int
	lookedForWork  bool
	cursor         trackerapi.Cursor
}

// Read feeds the decoder, which buffers until it has a whole value.
func (s *nodeStream) Read(p []byte) (int, error) {
	switch {
	case s.read > trackerapi.MaxNodeReplyBytes:
		s.exceeded = trackerapi.MaxNodeReplyBytes
	case s.read-int(s.decoder.InputOffset()) > trackerapi.MaxReplyBytes:
		s.exceeded = trackerapi.MaxReplyBytes
	}
	if s.exceeded > 0 {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := s.body.Read(p)
	if s.read += n; err != nil && !errors.Is(err, io.EOF) {
		s.readErr = err
	}
	return n, err
}

func (s *nodeStream) decode() error {
	if err := s.expect(json.Delim('{')); err != nil {
		return err
	}
	for s.decoder.More() {
		key, err := s.decoder.Token()
		switch {
		case err != nil:
		case key == "containers":
			err = s.decodeContainers()
		case key == "lookedForWork":
			err = s.decoder.Decode(&s.lookedForWork)
		case key == "cursor":
			err = s.decoder.Decode(&s.cursor)
			s.cursor.Run = plaintext.Line(s.cursor.Run, maxNodeText)
		default:
			err = s.decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	if err := s.expect(json.Delim('}')); err != nil {
		return err
	}
	// The connection is kept only if its reply was read to the end.
	if _, err := s.decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the object")
	}
	return nil
}

func (s *nodeStream) decodeContainers() error {
	switch token, err := s.decoder.Token(); {
	case err != nil || token == nil:
		return err
	case token != json.Delim('['):
		return errors.New(`"containers" is not a list`)
	}
	for s.decoder.More() {
		if len(s.containers) == maxContainers {
			return fmt.Errorf("it lists more than %d containers", maxContainers)
		}
		var listed listedContainer
		if err := s.decoder.Decode(&listed); err != nil {
			return err
		}
		container := listed.bounded(s.sessions < detailedSessions, s.work < maxNodeWork)
		s.containers, s.sessions, s.work = append(s.containers, container), s.sessions+len(container.Sessions), s.work+len(container.Work)
	}
	return s.expect(json.Delim(']'))
}

func (s *nodeStream) expect(want json.Delim) error {
	token, err := s.decoder.Token()
	if err == nil && token != want {
		return fmt.Errorf("%q is missing", want)
	}
	return err
}

type listedContainer struct {
	trackerapi.Container
	Sessions jsonlimit.List[trackerapi.Session] `json:"sessions"`
	Work     jsonlimit.List[trackerapi.Session] `json:"work"`
}

// bounded returns what is kept of a container. Sessions that cannot be decoded are its error alone.
func (l listedContainer) bounded(detailed, roomForWork bool) trackerapi.Container {
	c := l.Container
	sessions, err := firstSessions(l.Sessions)
	if err != nil {
		c.Error = err.Error()
	}
	if !detailed && len(sessions) > 1 {
		sessions = []trackerapi.Session{slices.MinFunc(sessions, func(a, b trackerapi.Session) int { return cmp.Compare(idleSeconds(a), idleSeconds(b)) })}
	}
	c.Sessions = sessions
	if roomForWork {
		c.Work, err = allWork(l.Work)
	} else if !l.Work.Missing() {
		err = fmt.Errorf("the node lists more than %d sessions of work", maxNodeWork)
	}
	if err != nil {
		c.Error = err.Error()
	}
	c.ID, c.PodUID = plaintext.Line(c.ID, maxNodeText), plaintext.Line(c.PodUID, maxNodeText)
	if c.Error != "" {
		c.Error = cmp.Or(plaintext.Line(c.Error, maxCause), "no cause given")
	}
	for _, list := range [][]trackerapi.Session{c.Sessions, c.Work} {
		for i := range list {
			s := &list[i]
			s.ContainerID = c.ID
			for _, text := range []*string{(*string)(&s.Kind), &s.Terminal, &s.User, &s.Command} {
				*text = plaintext.Line(*text, maxNodeText)
			}
		}
	}
	return c
}

func idleSeconds(s trackerapi.Session) float64 {
	if s.Kind == trackerapi.KindCommand {
		return 0
	}
	return s.IdleSeconds
}
