package plugin

import (
	"context"

	"github.com/glovebox-sh/glovebox/plugin/internal/fetch"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
)

func (s *Session) httpRequest(ctx context.Context, call Call, record *record) (*Result, error) {
	mode, _, err := s.modeOf(call.Scope)
	if err != nil {
		return nil, err
	}
	record.Mode = mode
	if err := record.start(); err != nil {
		return nil, err
	}
	response := s.web.Do(ctx, call.Arguments, fetch.Options{
		Observe: record.observe,
		Create: func(path string) (fetch.File, error) {
			at, err := s.locate(call.Scope, mode)
			if err == nil {
				err = at.screen(against(at.folder, path))
			}
			if err != nil {
				return nil, err
			}
			file, err := hostfs.Create(at.files, against(at.folder, path), at.owner)
			if err != nil {
				return nil, err
			}
			return file, nil
		},
	})
	result := &Result{JSON: encode(response), Text: response.Text()}
	record.end(httpOutcome(result.JSON))
	return result, nil
}
