#include "core/size.h"
#include "core/text.h"
#include "io/text/number_table.h"
#include "tests/support/support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* `wanted` is the numbers, or "!" and words of the refusal. */
static void check_table(const char *text, int width, const char *wanted)
{
    double *numbers = NULL;
    int count = 0;
    struct error error = {0};
    write_text("a.txt", text);
    const bool ok = number_table_read("a.txt", width, &numbers, &count, &error);
    char found[sizeof error.message] = "";
    for (int i = 0; ok && i < count * width; i++)
        text_append(found, sizeof found, "%s%g", i ? " " : "", numbers[i]);
    free(numbers);
    require(wanted[0] == '!' ? !ok && error.kind == ERROR_REFUSED && strstr(error.message, wanted + 1)
                             : strcmp(found, wanted) == 0,
            "wanted %s, got %s%s from:\n%s", wanted, found, error.message, text);
}

static void reads_angles_as_people_save_them(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "-0.5\n0\n1.25\n12",
        "\r\n -5e-1 \r\n\r\n+0.\r\n1.250 # again\r\n12\r\n\r\n",
        "-0.5\t# start\n0\n1.25\t% again\n12\n",
        "view\t% dose\tangle\n1\t9\t-0.5\n2\t9\t0\n3\t9\t1.25\n4\t9\t12\n",
        "Scan 3, 4 views\n# degrees\nAngle\n-.5\n0\n% pause\n1.25\n12\nEND\n",
        "Proj\tAngle(deg)\n1:\t-0.5\n2:\t0\n3:\t1.25\n4:\t12\n",
        "1: -0.5\n2: 0\n3: 1.25\n4: 12\n",
        "1:-0,5\n2:0\n3:1,25\n4:12\n",
        "0,-0.5\n1,0\n2,1.25\n3,12\n",
        "0, -0.5,,\n1, 0,,\n,,,\n2, 1.25,,\n3, 12,,\n",
        "-0,5\n0\n1,25\n12\n",
        "-0,50\n0,00\n1,25\n12,00\n",
        "\"-0,5\"\n\"0\"\n\"1,25\"\n\"12\"\n",
        "Nr;Winkel [\xB0]\n1;-0,5\n2;0\n3;1,25\n4;12\n",
        "view,angle\n1,\"-0,5\"\n2,\"0\"\n3,\"1,25\"\n4,\"12\"\n",
        "\u22120.5\xC2\xB0\n0\xC2\xB0\n1.25 deg\n12deg\n",
        "-0.5 0 1.25 12\n",
        "-0.5,0,1.25,12",
        "-0,5;0;1,25;12",
        "-0.5,\n0,\n1.25,\n12\n",
        "[-0.5   0.\n  1.25 12.  ]\n",
        "angles = np.array([-0.5, 0, 1.25,\n 12])\n",
        ",theta,exposure s\n0,-0.5,1\n1,0,1\n2,1.25,\n3,12,1\n",
        ("file,time,angle_rad,angle_deg,note\np1.tif,12:00:01,0,-0.5,\np2.tif,12:00:02,0,0,\"a, "
         "b\"\np3.tif,12:00:03,0,1.25\np4.tif,12:00:04,0,12,\n"),
        "# time angle (deg) current\n9 -0.5 80\n8 0 80\n7 1.25 81\n6 12 80\n",
        "view;angle;current\n;deg;mA\n1;-0.5;8\n2;0;8\n3;1.25;8\n4;12;8\nTotal;12.75;32\n",
        "p1.tif -0.5\np2.tif 0\np3.tif 1.25\np4.tif 12\n",
    };
    for (int i = 0; i < COUNT_OF(texts); i++)
        check_table(texts[i], 1, "-0.5 0 1.25 12");
}

static void a_lone_comma_is_judged_by_the_whole_column(void **state)
{
    (void)state;
    check_table("0,0\n0,5\n1,0\n1,5\n", 1, "0 0.5 1 1.5");
    check_table("0,5\n1,5\n2,5\n", 1, "0.5 1.5 2.5");
    check_table("0,000\n1,003\n2,006\n", 1, "!may be one number");
    check_table("1,0\n2,90\n3,180\n4,270\n", 1, "0 90 180 270");
    check_table("index,angle\n0,0\n1,1\n2,2\n", 1, "0 1 2");
    check_table("angle,view\n0,1\n90,2\n180,3\n", 1, "0 90 180");
    check_table("Angle, degrees\n0,0\n1,2\n2,4\n4,0\n", 1, "0 1.2 2.4 4");
    check_table("Voxels of 3,5 um\n1,0\n2,90\n3,180\n", 1, "0 90 180");
    check_table("# angle,current\n0,80\n2,81\n4,80\n", 1, "0 2 4");
    check_table("1 0,5\n2 1,0\n3 1,5\n", 1, "0.5 1 1.5");
    check_table("1;0,5;cold,dry\n2;1,0;ok\n3;1,5;ok\n", 1, "0.5 1 1.5");
    check_table("1,90\n2,0\n3,270\n", 1, "90 0 270");
    check_table("1 0,53\n2 1,48\n3 2,51\n", 1, "0.53 1.48 2.51");
    check_table("0,5,\n1,0,\n1,5,\n", 1, "0.5 1 1.5");
    check_table("view 1,6\nview 2,8\nview 3,10\n", 1, "6 8 10");
    check_table("file, angle\nview 1,6\nview 2,8\nview 3,10\n", 1, "6 8 10");
    check_table("Scan A,day two\n0,003\n1,001\n2,004\n", 1, "0.003 1.001 2.004");
    check_table("view,rotation\n1,0\n2,90\n3,180\n", 1, "0 90 180");
    check_table("12,4\n13,3\n14,4\n15,3\n", 1, "12.4 13.3 14.4 15.3");
    check_table("12,345\n13,348\n14,350\n", 1, "!may be one number");
    check_table("0,0\n1,1\n2,2\n", 1, "!line 1: \"0,0\" may be one number");
    check_table("12,503\n13,498\n14,501\n", 1, "12.503 13.498 14.501");
    check_table("1,53\n2,18\n3,91\n", 1, "1.53 2.18 3.91");
    check_table("view 1,153\nview 2,018\nview 3,191\nview 4,052\n", 1,
                "!line 1: \"1,153\" may be one number");
    check_table("view 1,0\nview 2,2\nview 4,6\n", 1, "!may be one number");
    check_table("12:00:01,0\n12:00:03,2\n12:00:05,4\n", 1, "!nothing says which is the angle");
    check_table("0,1\n30,2\n60,3\n", 1, "!may be one number");
    check_table("angle,degrees\n1,0\n2,90\n3,180\n", 1, "!looks like an index");
}

/* A scan's file of angles. In `line`, # stands for the index and @ for the angle. */
struct scan_file {
    const char *title, *line;
    int count;
    double start_deg, step_deg;
    const char *refusal; /* NULL if it must be read */
    int width, decimals; /* of the angle; -1 decimals for as few as it needs */
    int index_step;      /* 0 for 1 */
    int lost_view;       /* left out, unless 0 */
};

/* The angles wrap round at 360, and every point is written as a comma. */
static void check_scan_file(const struct scan_file *file)
{
    static char text[1 << 15];
    double wanted[720], *found = NULL;
    int wanted_count = 0, count = 0;
    text[0] = '\0';
    text_append(text, sizeof text, "%s\n", file->title);
    for (int view = 0; view < file->count; view++) {
        if (view && view == file->lost_view)
            continue;
        const double angle_deg = wanted[wanted_count++] = fmod(file->start_deg + view * file->step_deg, 360);
        for (const char *at = file->line; *at; at++)
            if (*at == '#')
                text_append(text, sizeof text, "%d", view * int_max(file->index_step, 1));
            else if (*at != '@')
                text_append(text, sizeof text, "%c", *at);
            else if (file->decimals < 0)
                text_append(text, sizeof text, "%g", angle_deg);
            else
                text_append(text, sizeof text, "%0*.*f", file->width, file->decimals, angle_deg);
        text_append(text, sizeof text, "\n");
    }
    for (char *point = text; (point = strchr(point, '.'));)
        *point = ',';
    write_text("a.txt", text);
    struct error error = {0};
    const bool ok = number_table_read("a.txt", 1, &found, &count, &error);
    bool is_right = file->refusal ? !ok && strstr(error.message, file->refusal) : ok && count == wanted_count;
    for (int i = 0; ok && is_right && i < count; i++)
        is_right = fabs(found[i] - wanted[i]) < 1e-3;
    free(found);
    require(is_right, "%s from:\n%.80s", ok ? "misread" : error.message, text);
}

static void a_whole_scan_is_read_rightly_or_refused(void **state)
{
    (void)state;
    static const char EITHER[] = "may be one number", NO_INDEX[] = "line 2 has 2 numbers";
    static const struct scan_file files[] = {
        {"", "#,@", 180, 0, .step_deg = 2},
        {"", "#,@", 180, 1, .step_deg = 2},
        {"", "#,@", 60, 183, .step_deg = 6},
        {"", "#,@", 360, 0, .step_deg = 137},
        {"", "view #,@", 180, 0, .step_deg = 2},
        {"", "view #,@", 60, 0, .step_deg = 6, .width = 3},
        {"", "view #,@", 180, 0, .step_deg = 2, .refusal = EITHER, .width = 3},
        {"file,angle", "view #,@", 180, 0, .step_deg = 2, .width = 3},
        {"", "img-0#,@", 60, 0, .step_deg = 6},
        {"", "img-0#,@", 60, 183, .step_deg = 6, .lost_view = 20},
        {"n,rotation", "#,@", 60, 183, .step_deg = 6},
        {"proj,deg", "#,@", 60, 0, .step_deg = 6, .index_step = 2},
        {"", "#,@", 60, 183, .step_deg = 6, .refusal = NO_INDEX, .lost_view = 20},
        {"", "#,@", 60, 183, .step_deg = 6, .refusal = NO_INDEX, .index_step = 2},
        {"index,angle", "#,@", 60, 183, .step_deg = 6, .index_step = 2, .lost_view = 20},
        {"", "@,#", 180, 0, .step_deg = 2, .refusal = "nothing says which is the angle"},
        {"Sample A,angles", "@", 720, 0, .step_deg = 0.5, .decimals = 1},
        {"Angles,scan A", "@", 720, 0, .step_deg = 0.5, .decimals = 1},
        {"Angles,scan A", "@", 60, 0.5, .step_deg = 6, .refusal = EITHER, .decimals = 1},
        {"angle,view", "@,#", 180, 0, .step_deg = 2},
        {"angle,exposure", "@,250", 180, 0, .step_deg = 2},
    };
    for (int i = 0; i < COUNT_OF(files); i++)
        check_scan_file(&files[i]);
}

static void titles_leave_decimal_commas_alone(void **state)
{
    (void)state;
    static const char *const titles[] = {"",          "# angles,degrees", "Winkel,Grad",
                                         "Probe A,1", "Angles, day two",  "Angles for sample 1,2,3"};
    static const struct scan_file scans[] = {
        {"", "@", 60, 0.5, .step_deg = 6, .decimals = 1},
        {"", "@", 720, 0, .step_deg = 0.5, .decimals = 1},
        {"", "@", 300, 0, .step_deg = 1.2, .decimals = -1},
        {"", "@", 60, 0, .step_deg = 6.01, .decimals = 2},
        {"", "@", 360, 0.5, .step_deg = 1, .lost_view = 20, .decimals = 3},
        {"", "@", 180, 0, .step_deg = 360.0 / 179, .decimals = 3},
        {"", "@", 200, 0, .step_deg = 137.5078, .decimals = 4},
    };
    for (int i = 0; i < COUNT_OF(scans) * COUNT_OF(titles); i++) {
        struct scan_file file = scans[i / COUNT_OF(titles)];
        file.title = titles[i % COUNT_OF(titles)];
        check_scan_file(&file);
    }
}

static void other_columns_do_not_change_the_separator(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "file,angle\nview 1,0\nview 2,2\nview 3,4\n",
        "view 1, 0\nview 2, 2\nview 3, 4\n",
        "view 1,0.0\nview 2,2.0\nview 3,4.0\n",
        "p_7,0\np_9,2\np_8,4\n",
        "angle,file\n0,1 a.tif\n2,2 a.tif\n4,3 a.tif\n",
        "time,angle_deg\n12:00:01,0\n12:00:02,2\n12:00:03,4\n",
        "date,angle\n2024-05-01 12:00:07,0\n2024-05-01 12:00:09,2\n2024-05-01 12:00:11,4\n",
        "uA,angle_deg,file,index\n12.5,0.000,view 1,1\n12.5,2.000,view 2,2\n12.5,4.000,view 3,3\n",
    };
    for (int i = 0; i < COUNT_OF(texts); i++)
        check_table(texts[i], 1, "0 2 4");
}

static void refuses_rather_than_guesses(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "!holds no numbers"},
        {"angle\n", "!holds no numbers"},
        {"nan\n1\n2\n", "!line 1: \"nan\""},
        {"0\n\n1e999\n2\n", "!line 3: \"1e999\""},
        {"0\n1\nskipped\n3\n", "!line 3: \"skipped\""},
        {"0\n1\n#N/A\n3\n", "!line 3: \"#N/A\""},
        {"0\n1\n2.5.1\n", "!line 3: \"2.5.1\""},
        {"[0. 1. ... 358. 359.]", "!line 1: \"...\""},
        {"view,angle\n1,0.5\n2,\n3,1.5\n", "!line 3"},
        {"view,angle\n1,0.5\n2,1.0\n3,NaN\n", "!line 4: \"NaN\""},
        {"1 0.5\n2\n3 1.5\n", "!line 2 has 1 numbers"},
        {"0.5 80 1\n1.0 80 2\n", "!nothing says which is the angle"},
        {"0 80\n1 80\n2 80\n", "!nothing says which is the angle"},
        {"set angle,real angle\n0,0.1\n1,1.1\n", "!both \"set angle\" and \"real angle\""},
        {"view,angle\n1,n/a\n2,1.0\n3,1.5\n", "!line 2: \"n/a\""},
        {"view,angle\n1,(0.5)\n2,1.0\n3,1.5\n", "!line 2: \"(0.5)\""},
        {"view,angle\n1,\n2,\n", "!line 2 has 1 values"},
        {"Angles of the scan, day two\n1,0.5\n2,1.0\n", "!looks like an index"},
        {"Angle list\n1 0.5\n2 1.0\n", "!looks like an index"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_table(cases[i][0], 1, cases[i][1]);
}

static void reads_twelve_numbers_a_view(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "# source, middle, steps\n1 2 3 4 5 6 7 8 9 0 1 -2.5\n2 2 3 4 5 6 7 8 9 0 1 2\n",
        "n,a,b,c,d,e,f,g,h,i,j,k,l\n0,1,2,3,4,5,6,7,8,9,0,1,-2.5\n1,2,2,3,4,5,6,7,8,9,0,1,2\n",
        "1;2;3;4;5;6;7;8;9;0;1;-2,5\n2;2;3;4;5;6;7;8;9;0;1;2\n",
        "1 2 3 4\n5 6 7 8\n9 0 1 -2.5\n\n# view 2\n2 2 3 4\n5 6 7 8\n9 0 1 2\n",
        "[[[ 1.  2.  3.  4.]\n  [ 5.  6.  7.  8.]\n  [ 9.  0.  1. -2.5]]\n\n [[2 2 3 4]\n  [5 6 7 8]\n  [9 0 "
        "1 2]]]\n",
        "array([[1., 2., 3., 4., 5., 6., 7.,\n  8., 9., 0., 1., -2.5],\n [2, 2, 3, 4, 5, 6, 7,\n  8, 9, 0, "
        "1, 2]])\n",
    };
    for (int i = 0; i < COUNT_OF(texts); i++)
        check_table(texts[i], 12, "1 2 3 4 5 6 7 8 9 0 1 -2.5 2 2 3 4 5 6 7 8 9 0 1 2");
    check_table("1 2 3 4 5 6 7 8 9 0 1\n1 2 3 4 5 6 7 8 9 0 1 2 3\n", 12, "!line 1: found 11 numbers");
    check_table("1 2 3 4\n5 6 7 8\n9 0 1 2\n1 2 3 4\n", 12, "!line 4: found 4 numbers");
    check_table("5 2 3 4 5 6 7 8 9 0 1 2 3\n5 2 3 4 5 6 7 8 9 0 1 2 3\n", 12, "!line 1: found 13 numbers");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(reads_angles_as_people_save_them),
        scratch_test(a_lone_comma_is_judged_by_the_whole_column),
        scratch_test(a_whole_scan_is_read_rightly_or_refused),
        scratch_test(titles_leave_decimal_commas_alone),
        scratch_test(other_columns_do_not_change_the_separator),
        scratch_test(refuses_rather_than_guesses),
        scratch_test(reads_twelve_numbers_a_view),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
