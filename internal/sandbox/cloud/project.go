package cloud

type projectState struct{}

func (c *Cloud) makeProjectTables() {}

func (c *Cloud) routeProject() {}
