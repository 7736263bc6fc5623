// A stand-in for libdcgm.so.4, built against DCGM's own headers. It opens no
// socket and no device. Each call reads the file that $DCGM_STAND_IN names:
//
//   gpus N                        how many there are
//   i|d|s GPU FIELD AGE VALUE     a sample, AGE seconds old; any other is blank
//   e GPU FIELD AGE -             a sample whose status is an error
//   refuse FIELD                  a field that cannot be watched
//   health GROUP ID RESULT CODE   an incident
//   diag GPU CODE                 a failure of the diagnostic
//   engine                        nv-hostengine runs, and no embedded one starts
//   hang, crash                   what a health check does
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "dcgm_agent.h"
#include "dcgm_structs.h"

static char lines[512][128];
static int count;
static char watched[65536];
static unsigned short groups[16][128];
static int groupCount;

static void load(void) {
	FILE *file = fopen(getenv("DCGM_STAND_IN"), "r");
	for (count = 0; count < 512 && fgets(lines[count], sizeof lines[0], file); count++) {
	}
	fclose(file);
}

#define EACH(line) load(); for (char *line = lines[0]; line < lines[count]; line += sizeof lines[0])

static int says(const char *word) {
	EACH(line) if (strncmp(line, word, strlen(word)) == 0) return 1;
	return 0;
}

const char *errorString(dcgmReturn_t result) { return "the stand-in refuses"; }
dcgmReturn_t dcgmInit(void) { return DCGM_ST_OK; }
dcgmReturn_t dcgmUpdateAllFields(dcgmHandle_t h, int wait) { return DCGM_ST_OK; }
dcgmReturn_t dcgmHealthSet(dcgmHandle_t h, dcgmGpuGrp_t g, dcgmHealthSystems_t s) { return DCGM_ST_OK; }
dcgmReturn_t dcgmGroupCreate(dcgmHandle_t h, dcgmGroupType_t t, const char *name, dcgmGpuGrp_t *g) { return DCGM_ST_OK; }

dcgmReturn_t dcgmConnect_v2(const char *address, dcgmConnectV2Params_t *p, dcgmHandle_t *h) {
	return says("engine") ? DCGM_ST_OK : DCGM_ST_CONNECTION_NOT_VALID;
}

dcgmReturn_t dcgmStartEmbedded(dcgmOperationMode_t mode, dcgmHandle_t *h) {
	return says("engine") ? DCGM_ST_INIT_ERROR : DCGM_ST_OK;
}

dcgmReturn_t dcgmFieldGroupCreate(dcgmHandle_t h, int n, const unsigned short *ids, const char *name, dcgmFieldGrp_t *group) {
	int refused;
	EACH(line) if (sscanf(line, "refuse %d", &refused) == 1) {
		for (int i = 0; i < n; i++) if (ids[i] == refused) return DCGM_ST_BADPARAM;
	}
	memcpy(groups[groupCount], ids, n * sizeof *ids);
	*group = groupCount++;
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmWatchFields(dcgmHandle_t h, dcgmGpuGrp_t g, dcgmFieldGrp_t group, long long every, double age, int samples) {
	for (unsigned short *id = groups[group]; *id; id++) watched[*id] = 1;
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmGetAllSupportedDevices(dcgmHandle_t h, unsigned int ids[DCGM_MAX_NUM_DEVICES], int *n) {
	EACH(line) sscanf(line, "gpus %d", n);
	for (int i = 0; i < *n; i++) ids[i] = i;
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmGetLatestValuesForFields(dcgmHandle_t h, int gpu, unsigned short ids[], unsigned int n, dcgmFieldValue_v1 values[]) {
	for (unsigned i = 0; i < n; i++) {
		dcgmFieldValue_v1 *v = &values[i];
		*v = (dcgmFieldValue_v1){.fieldId = ids[i], .fieldType = DCGM_FT_INT64, .ts = time(NULL) * 1000000LL, .value.i64 = DCGM_INT64_BLANK};
		if (!watched[ids[i]]) {
			v->status = DCGM_ST_NOT_WATCHED;
			v->value.i64 = 1;
			continue;
		}
		char type, text[100];
		int of, id, age;
		EACH(line) if (sscanf(line, "%c %d %d %d %99[^\n]", &type, &of, &id, &age, text) == 5 && of == gpu && id == ids[i]) {
			v->fieldType = type;
			v->ts -= age * 1000000LL;
			if (type == DCGM_FT_INT64) v->value.i64 = strtoll(text, NULL, 0);
			if (type == DCGM_FT_DOUBLE) v->value.dbl = strtod(text, NULL);
			if (type == DCGM_FT_STRING) strcpy(v->value.str, text);
			if (type == 'e') *v = (dcgmFieldValue_v1){.fieldId = id, .fieldType = DCGM_FT_INT64, .ts = v->ts, .status = DCGM_ST_NO_DATA, .value.i64 = 1};
		}
	}
	return DCGM_ST_OK;
}

#ifndef WITHOUT_HEALTH_CHECK
dcgmReturn_t dcgmHealthCheck(dcgmHandle_t h, dcgmGpuGrp_t g, dcgmHealthResponse_t *r) {
	if (r->version != dcgmHealthResponse_version5) return DCGM_ST_VER_MISMATCH;
	if (says("crash")) raise(SIGKILL);
	while (says("hang")) sleep(1);
	int group, id, result, code;
	EACH(line) if (sscanf(line, "health %d %d %d %d", &group, &id, &result, &code) == 4) {
		r->overallHealth = result;
		r->incidents[r->incidentCount++] = (dcgmIncidentInfo_t){.health = result, .error = {"a watch\nhas failed", code}, .entityInfo = {group, id}};
	}
	return DCGM_ST_OK;
}
#endif

dcgmReturn_t dcgmRunDiagnostic(dcgmHandle_t h, dcgmGpuGrp_t g, dcgmDiagnosticLevel_t level, dcgmDiagResponse_v12 *r) {
	if (level != DCGM_DIAG_LVL_SHORT || r->version != dcgmDiagResponse_version12) return DCGM_ST_BADPARAM;
	int gpu, code;
	EACH(line) if (sscanf(line, "diag %d %d", &gpu, &code) == 2) {
		r->results[r->numResults++] = (dcgmDiagEntityResult_v1){.entity = {DCGM_FE_GPU, gpu}, .result = DCGM_DIAG_RESULT_FAIL};
		r->errors[r->numErrors++] = (dcgmDiagError_v1){.entity = {DCGM_FE_GPU, gpu}, .code = code, .msg = "a test has failed"};
	}
	return DCGM_ST_OK;
}
