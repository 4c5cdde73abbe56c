package auditlog

import "os"

const noFollow = 0

func lock(*os.File) {}
