package auditlog

const noFollow = 0
